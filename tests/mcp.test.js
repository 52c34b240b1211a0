// MCP servers: the real reference servers, and an awkward test double.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { calling, runCalls, verdicts } from "./support/calls.js";
import { startModelServer } from "./support/model-server.js";
import { assertNoProcessLeft, ROOT, startMm, until } from "./support/peer.js";
import { freePort } from "./support/servers.js";

const bin = (name) => `${ROOT}/node_modules/.bin/mcp-server-${name}`;
const awkward = (...args) => ({
  command: "node",
  args: [`${ROOT}/tests/support/awkward-mcp-server.js`, ...args],
});
const log = (folder) => folder.read("mcp.log").trim().split("\n");

test("server-everything and server-filesystem work over stdio, and end with mm", async (t) => {
  const mcp = { all: { command: bin("everything") }, fs: { command: bin("filesystem"), args: ["."] } };
  const calls = [
    ["all__get-sum", { a: 2, b: 3 }],
    ["all__get-tiny-image"],
    ["fs__read_text_file", { path: "a" }],
    ["all__get-sum", { a: "2" }],
  ];
  const { outputs, toolCalls, mm } = await runCalls(t, calls, {
    agent: { mcp, yolo: true },
    files: { a: "alpha" },
  });
  assert.match(outputs[0], /5/);
  assert.ok(toolCalls[1].content.some((item) => item.content.type === "image"));
  assert.equal(outputs[2], "alpha");
  assert.match(outputs[3], /^Not run/);
  await mm.close();
  await assertNoProcessLeft(mm.folder);
});

const freeUrl = async () => `http://127.0.0.1:${await freePort()}/mcp`;

/** Resolves to a function that kills the server. */
async function serveEverything(t, url) {
  const server = spawn(bin("everything"), ["streamableHttp"], {
    env: { PATH: process.env.PATH, PORT: new URL(url).port },
    stdio: "ignore",
  });
  t.after(() => server.kill());
  await until(() => fetch(url).catch(() => false));
  return () => server.kill("SIGKILL") && once(server, "close");
}

test("an HTTP server that is down, restarts or dies in a call is named, and found again", async (t) => {
  const url = await freeUrl();
  const model = await startModelServer(t, ({ body }) => {
    const { role, content } = body.messages.at(-1);
    const call =
      content === "Wait"
        ? ["e__trigger-long-running-operation", { duration: 600 }]
        : ["e__echo", { message: "hi" }];
    return role === "tool" ? content : calling(call);
  });
  const mm = await startMm(t, {
    agent: { model: model.model, yolo: true, mcp: { e: { url, shared: true } } },
  });
  await assert.rejects(mm.prompt("Echo"), { kind: "mcp", message: /failed: Connection refused/ });
  let kill = await serveEverything(t, url);
  assert.equal((await mm.prompt("Echo")).text, "Echo: hi");

  await kill();
  kill = await serveEverything(t, url);
  assert.match((await mm.prompt("Echo")).text, /was lost|Echo: hi/);
  assert.equal((await mm.prompt("Echo")).text, "Echo: hi");

  const from = mm.frames.length;
  const waiting = mm.prompt("Wait");
  await mm.waitFor((frame) => frame.params?.update?.status === "in_progress", { from });
  await mm.prompt("Echo");
  await kill();
  assert.match((await waiting).text, /was lost.*may have run/);
});

test("server-everything works over Streamable HTTP, from the file and from the client", async (t) => {
  const url = await freeUrl();
  await serveEverything(t, url);
  const session = () => ({ mcpServers: [{ type: "http", name: "My Editor", url, headers: [] }] });
  const calls = [
    ["own__echo", { message: "one" }],
    ["My_Editor__echo", { message: "two" }],
  ];
  const agent = { yolo: true, mcp: { own: { url, headers: { Authorization: "Bearer ${DOCS}" } } } };
  const turn = await runCalls(t, calls, { agent, session, env: { DOCS: "x" }, answer: "allow_once" });
  assert.deepEqual(turn.outputs, ["Echo: one", "Echo: two"]);
  assert.deepEqual(verdicts(turn), ["ran", "asked"], "yolo does not cover the client's servers");
});

for (const revision of ["old", "modern"]) {
  test(`an awkward ${revision} server's tools fit a strict provider and map back`, async (t) => {
    const offered = (request) => request.body.tools.map((tool) => tool.function.name);
    const model = await startModelServer(t, [
      (request) =>
        calling(
          ...offered(request)
            .filter((name) => /a_b|long|structured|flood|fail|grow/.test(name))
            .map((name) => [name]),
        ),
      calling(["s__grown"]),
      "Done",
    ]);
    const mm = await startMm(t, { agent: { model: model.model, yolo: true, mcp: { s: awkward(revision) } } });
    const { toolCalls } = await mm.prompt("Go");
    const outputs = toolCalls.map((call) => call.output.replace(/^x+\n\[\d+ bytes cut.*/, "cut"));
    assert.deepEqual(outputs, ["plain", "long", '{"n":1}', "cut", "it broke", "grew", "dotted", "grown"]);
    assert.deepEqual([toolCalls[0].name, toolCalls[4].status], ["s__a_b", "failed"]);
  });
}

test("a server that dies is restarted at the next call, and its last call is not sent again", async (t) => {
  const { outputs, folder } = await runCalls(t, [["s__die"], ["s__a_b"]], {
    agent: { yolo: true, mcp: { s: awkward() } },
  });
  assert.match(outputs[0], /may have run/);
  assert.deepEqual(log(folder), ["start", "die", "start", "a_b"]);
});

test("a server gets its own `env`, and none of mm's secrets", async (t) => {
  const agent = { yolo: true, mcp: { s: { ...awkward(), env: { GIVEN: "${ITS_TOKEN}", VERSION: 2 } } } };
  const { outputs } = await runCalls(t, [["s__env"]], {
    agent,
    env: { ITS_TOKEN: "its", OPENAI_API_KEY: "ours" },
  });
  const { GIVEN, VERSION, OPENAI_API_KEY } = JSON.parse(outputs[0]);
  assert.deepEqual([GIVEN, VERSION, OPENAI_API_KEY], ["its", "2", undefined]);
});

test("a cancel is passed on to the server, and works while one is still starting", async (t) => {
  const script = [calling(["s__hang"])];
  const mm = await startMm(t, {
    agent: { yolo: true, mcp: { s: awkward() } },
    script,
    files: { "mcp.log": "" },
  });
  const silent = { name: "silent", command: "sleep", args: ["600"], env: [] };
  for (const [mcpServers, moment] of [
    [[], "hang"],
    [[silent], "start"],
  ]) {
    const sessionId = await mm.newSession({ mcpServers });
    const turn = mm.prompt("Go", { sessionId });
    await until(() => log(mm.folder).at(-1) === moment);
    mm.notify("session/cancel", { sessionId });
    assert.equal((await turn).stopReason, "cancelled");
    await until(() => log(mm.folder).includes("cancelled"));
  }
  await mm.close();
  await assertNoProcessLeft(mm.folder);
});

test("a failed start is an error with the server's words, unless it is optional or the client's", async (t) => {
  const broken = { command: "sh", args: ["-c", "echo no licence >&2; exit 1"] };
  const script = [{ text: "Fine" }];
  await assert.rejects((await startMm(t, { agent: { mcp: { broken } }, script })).prompt("Go"), {
    kind: "mcp",
    message: /`broken`[^]*no licence/,
  });
  const mm = await startMm(t, { agent: { mcp: { broken: { ...broken, optional: true } } }, script });
  const sessionId = await mm.newSession({
    mcpServers: [{ name: "gone", command: "/no/such", args: [], env: [] }],
  });
  assert.equal((await mm.prompt("Go", { sessionId })).text, "Fine");
  await until(() => /`broken`[^]*`gone`/.test(mm.stderr));
});

for (const shared of [false, true]) {
  test(`shared: ${shared} gives ${shared ? "all sessions one server" : "each session one, for its called agents too"}`, async (t) => {
    const mcp = { s: { ...awkward(), shared } };
    const script = [{ when: "Go", ...calling(["helper", { task: "Work" }]) }, { text: "Done" }];
    const mm = await startMm(t, { agent: { yolo: true, mcp, agents: { helper: { mcp } } }, script });
    await Promise.all([mm.prompt("Go"), mm.prompt("Go")]);
    assert.equal(log(mm.folder).length, shared ? 1 : 2);
  });
}

test("a shared server that is optional and was down gets another try from the next session", async (t) => {
  const mcp = { s: { command: "node", args: ["server.mjs"], shared: true, optional: true } };
  const mm = await startMm(t, { agent: { mcp }, script: [{ echo: "tools" }] });
  assert.doesNotMatch((await mm.prompt("Go")).text, /s__/);
  mm.folder.write({ "server.mjs": `import ${JSON.stringify(awkward().args[0])};` });
  const { text, sessionId } = await mm.prompt("Go");
  assert.match(text, /s__structured/);
  await mm.request("session/close", { sessionId });
  await mm.prompt("Go");
  assert.equal(log(mm.folder).length, 1);
});

const misspelt = {
  "deny rule": { permissions: { deny: ["s__structurd"] } },
  hook: { hooks: { pre_tool_use: [{ match: "s__env|s__structurd", run: "exit 2" }] } },
};
for (const [what, guard] of Object.entries(misspelt)) {
  test(`a ${what} on a tool that the server does not list fails the prompt`, async (t) => {
    const turn = runCalls(t, [], { agent: { mcp: { s: awkward() }, ...guard } });
    await assert.rejects(turn, { kind: "config", message: /agent.yaml:\d+:.*did you mean `s__structured`/ });
  });
}

test("a glob guards a tool that comes later", async (t) => {
  const agent = { mcp: { s: awkward() }, yolo: true, permissions: { deny: ["s__grown*"] } };
  const script = [calling(["s__grow"]), calling(["s__grown"]), { text: "Done" }];
  assert.deepEqual(verdicts(await runCalls(t, [], { agent, script })), ["ran", "denied"]);
});
