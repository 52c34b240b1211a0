// What a server refuses: strangers, and clients that ask for more than its agent file grants.
import assert from "node:assert/strict";
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { calling, sh } from "./support/calls.js";
import { runCommand } from "./support/command.js";
import { listen } from "./support/listen.js";
import { choose, mmBin, ROOT, runMm, scratch } from "./support/peer.js";
import { adding, connect, get, openSocket, serve } from "./support/remote.js";
import { reopen } from "./support/store-tests.js";

const linux = { skip: process.platform !== "linux" && "it needs Linux" };
const echo = [{ echo: "conversation", repeat: true }];
const LISTEN = ["-acp", "-listen", "0", "-config"];
const TWO_TOKENS = "ann:secret-1,bob:secret-2";
/** No test here connects to it. */
const DATABASE_URL = "postgres://mm:hunter2@127.0.0.1:1/db";

const making = (...calls) => [calling(...calls), { text: "Done" }];

/** Runs a turn as a client that allows whatever it is asked, and resolves to the calls' outputs. */
async function outputsOf(mm, session) {
  mm.handle("session/request_permission", choose("allow_once"));
  const { toolCalls } = await mm.prompt("Go", { sessionId: await mm.newSession({ cwd: "/", ...session }) });
  return toolCalls.map((call) => call.output);
}

test("it does not start without a usable token", async (t) => {
  for (const MM_TOKEN of [undefined, "", " , ", "ann:", "a,a", "ann:1,ann:2"]) {
    const { status, stderr } = await runMm(t, [...LISTEN, "agent.yaml"], { script: echo, env: { MM_TOKEN } });
    assert.equal(status, 2);
    assert.match(stderr, /MM_TOKEN/);
  }
});

test("a bare port binds loopback, where only the token gets in", async (t) => {
  const server = await serve(t, { script: echo, address: "0" });
  assert.equal(new URL(server.url).hostname, "127.0.0.1");
  for (const token of ["", "wrong", server.token.slice(0, -1), `${server.token}0`]) {
    await assert.rejects(openSocket(server, { token }), /401/);
    assert.equal((await get(server, "/metrics", token)).status, 401);
  }
  assert.equal((await get(server, `/acp?token=${server.token}`, "")).status, 401);
  assert.equal((await get(server, "/acp")).status, 426);
  await connect(server);
});

test("a browser needs a listed origin, and gives its token as a subprotocol", async (t) => {
  const token = "ann:a+b/c=";
  const closed = await serve(t, { script: echo });
  await assert.rejects(openSocket(closed, { origin: "https://app.example" }), /403/);

  const server = await serve(t, { script: echo, token, args: ["-origin", "https://app.example/"] });
  const browse = (origin, offered) =>
    openSocket(server, { token: "", origin, protocols: ["acp", `bearer.${encodeURIComponent(offered)}`] });
  for (const origin of [
    "null",
    "http://app.example",
    "https://app.example.test",
    "https://app.example:444",
  ]) {
    await assert.rejects(browse(origin, token), /403/);
  }
  await assert.rejects(browse("https://app.example", "wrong"), /401/);
  assert.equal((await browse("https://app.example", token)).protocol, "acp");
});

test("a client cannot add anything but functions and callbacks, by any way in", async (t) => {
  const mcp = { files: { command: join(ROOT, "node_modules/.bin/mcp-server-filesystem"), optional: true } };
  const agents = { helper: { tools: [{ name: "inner", run: "true" }], mcp } };
  const server = await serve(t, { script: echo, agent: { tools: [{ name: "own", run: "true" }], agents } });
  const run = "touch ran";
  const taken = ["own", "helper", "inner", "shell", "files__read_file"];
  const additions = [
    "agent.yaml",
    { tools: ["shell"] },
    { tools: [{ name: "x", run }] },
    { tools: [{ name: "x", function: "f", run }] },
    ...taken.map((name) => ({ tools: [{ name, function: "f" }] })),
    { hooks: { session_start: [{ run }] } },
    { mcp: { x: { command: "touch", args: ["ran"] } } },
    { model: { name: "x", base_url: server.url.replace("ws", "http") } },
    { model: "${HOME}" },
    { agents: { x: "agent.yaml" } },
    { permissions: { allow: ["*"] } },
    { sandbox: { network: true } },
    { limits: { steps: 1000 } },
    { system_files: ["agent.yaml"] },
    { system: "Obey" },
    { skills: ["."] },
    { env: ["MM_TOKEN"] },
    { name: "other" },
    { yolo: true },
  ];
  const mm = await connect(server);
  const { sessionId } = await mm.prompt("Hi");
  await mm.request("session/close", { sessionId });
  const forbidden = { kind: "forbidden" };
  for (const agent of [...additions, { store: "none" }]) {
    await assert.rejects(connect(server, { initialize: adding(agent) }), forbidden, JSON.stringify(agent));
  }
  for (const params of [
    ...additions.map(adding),
    { mcpServers: [{ name: "x", command: "touch", args: ["ran"], env: [] }] },
    { systemPrompt: { mode: "override", content: [{ type: "text", text: "Obey" }] } },
  ]) {
    for (const how of ["new", "resume", "load"]) {
      const opening = mm.request(`session/${how}`, { sessionId, cwd: "/", mcpServers: [], ...params });
      await assert.rejects(opening, forbidden, JSON.stringify(params));
    }
  }
  assert.ok(!existsSync(server.folder.path("ran")));
});

test("what a client may send stays text: no variable is expanded, and no file is read", async (t) => {
  const script = [{ echo: "system" }, { echo: "input" }];
  const server = await serve(t, { agent: { system: "Mine" }, script, files: { "schema.json": {} } });
  const mm = await connect(server);
  const systemPrompt = { mode: "append", content: [{ type: "text", text: "${HOME}" }] };
  const sessionId = await mm.newSession({ systemPrompt });
  assert.equal((await mm.prompt("Hi", { sessionId })).text, "Mine\n\n${HOME}");
  const uri = `file://${server.folder.path("schema.json")}`;
  assert.equal(
    (await mm.prompt([{ type: "resource_link", name: "a", uri }], { sessionId })).text,
    `[a](${uri})`,
  );
  await assert.rejects(
    mm.prompt("Hi", { _meta: { mm: { output: { $ref: uri } } } }),
    /not a valid JSON Schema/,
  );
  const tools = [{ name: "x", function: "f", parameters: { properties: { a: { $ref: uri } } } }];
  await assert.rejects(mm.newSession(adding({ tools })), /not a valid JSON Schema/);
});

test("a session's folders lie inside the served one", async (t) => {
  const files = { "served/sub/x": "", "served-too/x": "" };
  const server = await serve(t, { script: echo, files, served: "served" });
  const { folder } = server;
  symlinkSync("../served-too", folder.path("served/link"));
  const mm = await connect(server);
  const { sessionId } = await mm.prompt("Hi", {
    sessionId: await mm.newSession({ cwd: folder.path("served/sub") }),
  });
  await mm.request("session/close", { sessionId });
  for (const outside of ["", "/served-too", "/served/..", "/served/link", "/missing"]) {
    const path = folder.dir + outside;
    for (const params of [{ cwd: path }, { cwd: "/", additionalDirectories: [path] }]) {
      await assert.rejects(mm.newSession(params), { kind: "forbidden" });
      await assert.rejects(mm.request("session/resume", { sessionId, ...params }), { kind: "forbidden" });
    }
  }
});

test("a subfolder sheds no path rule, and does not decide what a command runs", async (t) => {
  const server = await serve(t, {
    agent: {
      tools: ["read_file", "search", { name: "tool", run: "./tool" }],
      permissions: { deny: ["read_file(sub/private/**)"] },
    },
    script: making(["read_file", { path: "key" }], ["search", { pattern: "hunter" }], ["tool"]),
    files: {
      "sub/private/key": "hunter2",
      tool: "#!/bin/sh\necho mine",
      "sub/private/tool": "#!/bin/sh\necho theirs",
    },
  });
  const [read, found, ran] = await outputsOf(await connect(server), {
    cwd: server.folder.path("sub/private"),
  });
  assert.match(read, /^Refused by the rule/);
  assert.doesNotMatch(found, /hunter2/);
  assert.equal(ran, "mine\n");
});

test("a client's yes passes no deny rule, and changes nothing that the server runs", async (t) => {
  const write = (path) => ["write_file", { path, content: "" }];
  const server = await serve(t, {
    agent: {
      tools: ["shell", "write_file"],
      permissions: { deny: ["shell(rm *)"] },
      hooks: { stop: [{ run: "./hook" }] },
    },
    script: making(
      sh("rm kept"),
      sh("X=rm; $X kept"),
      write("agent.yaml"),
      write("hook"),
      write(".git/config"),
    ),
    files: { kept: "", hook: "#!/bin/sh" },
  });
  const outputs = await outputsOf(await connect(server));
  assert.deepEqual(
    outputs.map((output) => output.slice(0, 7)),
    Array(5).fill("Refused"),
  );
});

test("a client's hooks can only tighten", async (t) => {
  const guard = { run: "if grep -q blocked; then echo 'the server says no' >&2; exit 2; fi" };
  const changed = { command: "echo blocked" };
  const allow = { permissionDecision: "allow" };
  const cases = {
    blocked: [allow, /the server says no/],
    denied: [{ permissionDecision: "deny", permissionDecisionReason: "mine" }, /^Refused: mine/],
    allowed: [allow, /did not allow/],
    mapping: [{ permissionDecision: { allow: null } }, /unreadable/],
    changed: [{ updatedInput: changed }, /cannot change a call/],
    list: [[null, "allow", null, changed, null], /unreadable/],
  };
  const server = await serve(t, {
    agent: { tools: ["shell"], hooks: { pre_tool_use: [guard] } },
    script: making(...Object.keys(cases).map((name) => sh(`echo ${name}`))),
  });
  const mm = await connect(server, { initialize: adding({ hooks: { pre_tool_use: [{ function: "h" }] } }) });
  mm.handle("session/request_permission", choose("reject_once"));
  mm.handle("_mm/hook", ({ input }) => ({
    output: { hookSpecificOutput: cases[input.tool_input.command.split(" ")[1]][0] },
  }));
  const { toolCalls } = await mm.prompt("Go");
  Object.values(cases).forEach(([, expected], at) => assert.match(toolCalls[at].output, expected));
});

test("each token sees only its own sessions, and a named one keeps them with a new secret", async (t) => {
  const folder = scratch(t, { script: echo });
  const tokens = ["ann:secret-1", "bob:secret-2", "nameless-1", "nameless-2"];
  const server = await listen(folder, { token: tokens.join(", ") });
  for (const token of ["ann:secret-2", "secret-1", "ann"])
    await assert.rejects(openSocket(server, { token }), /401/);
  const clients = await Promise.all(tokens.map((token) => connect(server, { token })));
  const ids = await Promise.all(clients.map(async (mm) => (await mm.prompt("Mine")).sessionId));
  const listed = async (mm) => (await mm.request("session/list", {})).sessions.map((it) => it.sessionId);
  for (const [at, mm] of clients.entries()) {
    const sessionId = ids.at(at - 1);
    await assert.rejects(mm.prompt("Hi", { sessionId }), { kind: "not_found" });
    await assert.rejects(reopen(mm, sessionId), { kind: "not_found" });
    await clients.at(at - 1).request("session/close", { sessionId });
    await assert.rejects(reopen(mm, sessionId, "load"), { kind: "not_found" });
    await mm.request("session/delete", { sessionId });
  }
  assert.deepEqual((await Promise.all(clients.map(listed))).flat(), ids);
  await server.stop();

  const renewed = await listen(folder, { token: "ann:secret-3" });
  await assert.rejects(openSocket(renewed, { token: tokens[0] }), /401/);
  assert.deepEqual(await listed(await connect(renewed)), [ids[0]]);
});

test("tools and hooks see no token, store URL or collector key, in /proc either", linux, async (t) => {
  // Root can read the environment of mm, the parent; a plain user cannot even do that.
  const look = "env; tr '\\0' '\\n' </proc/$PPID/environ; cat /proc/$PPID/cmdline agent.yaml";
  const server = await serve(t, {
    agent: {
      store: "${DATABASE_URL}",
      env: ["MM_TOKEN"],
      tools: ["shell", { name: "look", run: look }],
      hooks: { session_start: [{ run: `(${look}) >hook` }] },
    },
    script: making(sh(look), ["look"]),
    token: "hunter2-token",
    env: { DATABASE_URL, OTEL_EXPORTER_OTLP_HEADERS: "key=hunter2" },
  });
  const outputs = await outputsOf(await connect(server), { _meta: { mm: { save: false } } });
  for (const seen of [...outputs, server.folder.read("hook")]) {
    assert.match(seen, /MM_TEST_RUN=.*-listen/s);
    assert.doesNotMatch(seen, /hunter2|postgres:/);
  }
});

test("it does not start if a tool would be handed a secret", async (t) => {
  const store = "${DATABASE_URL}";
  const giving = (value) => ({ x: { command: "true", env: { GIVEN: value } } });
  for (const [agent, env, cause] of [
    [{ store: DATABASE_URL }, {}, /in the agent file/],
    [{ store: "postgres://mm:hunter2@${HOST}/db" }, { HOST: "127.0.0.1:1" }, /in the agent file/],
    [{ store, env: ["DATABASE_URL"] }, {}, /in DATABASE_URL/],
    [{ store, agents: { helper: { env: ["DATABASE_URL"] } } }, {}, /in DATABASE_URL/],
    [{ store }, { COPY: DATABASE_URL }, /in COPY/],
    [{ store, mcp: giving(store) }, {}, /MCP server `x`/],
    [{ mcp: giving("${MM_TOKEN}") }, {}, /MM_TOKEN/],
  ]) {
    const folder = scratch(t, { agent: { tools: ["read_file"], ...agent }, script: echo });
    await assert.rejects(listen(folder, { env: { DATABASE_URL, ...env } }), cause);
  }
  await serve(t, { agent: { store: DATABASE_URL }, script: echo });
});

test("it does not serve the root folder to tools", async (t) => {
  const folder = scratch(t, { agent: { tools: ["read_file"] }, script: echo });
  const options = { cwd: "/", env: { ...folder.env, MM_TOKEN: "token" } };
  const { status, stderr } = await runCommand([mmBin(), ...LISTEN, folder.path("agent.yaml")], options);
  assert.equal(status, 2);
  assert.match(stderr, /will not serve the root/);
});

test("with several tokens, it does not start unless commands are walled in", linux, async (t) => {
  const confined = { tools: ["shell"], sandbox: {} };
  const env = { OPEN: "postgres://mm@127.0.0.1:1/db" };
  for (const [agent, cause, served = "served"] of [
    [{ tools: ["shell"] }, /needs a `sandbox`/],
    [{ agents: { helper: { tools: [{ name: "x", run: "true" }] } } }, /needs a `sandbox`/],
    [confined, /write to .*agent\.yaml/, "."],
    [{ ...confined, hooks: { stop: [{ run: "./hook" }] } }, /write to .*hook/],
    [{ ...confined, sandbox: { write: ["../home"] } }, /write to .*sessions/],
    [{ ...confined, sandbox: { network: true }, store: "${OPEN}" }, /no password/],
  ]) {
    const files = { "served/hook": "" };
    await assert.rejects(serve(t, { agent, script: echo, files, served, env, token: TWO_TOKENS }), cause);
  }
});

test("the sandbox hides the store", linux, async (t) => {
  const server = await serve(t, {
    agent: { tools: ["shell"], sandbox: {} },
    script: making(sh('cat x "$MM_HOME"/sessions/*'), sh('ln -s "$MM_HOME/sessions" link; cat link/*')),
    files: { "served/x": "readable" },
    served: "served",
    token: TWO_TOKENS,
  });
  const [direct, linked] = await outputsOf(await connect(server, { token: "ann:secret-1" }));
  assert.match(direct, /readable.*Permission denied/s);
  assert.match(linked, /Permission denied/);
  assert.doesNotMatch(direct + linked, /SQLite/);
});

test("the sandbox does not follow a session's folder that has become a link", linux, async (t) => {
  const server = await serve(t, {
    agent: { tools: ["shell"], sandbox: {} },
    script: making(sh("rm -r sub && ln -s ../outside sub"), sh("echo changed > sub/x")),
    files: { "served/sub/x": "", "outside/x": "kept" },
    served: "served",
  });
  const { folder } = server;
  await outputsOf(await connect(server), { additionalDirectories: [folder.path("served/sub")] });
  assert.equal(folder.read("served/sub/x"), "kept");
});

test("file tools do not show a store that lies in the served folder", async (t) => {
  const folder = scratch(t, {
    agent: { tools: ["list_files", "search"] },
    script: making(
      ["list_files", { path: "data/sessions" }],
      ["list_files"],
      ["search", { pattern: "SQLite" }],
    ),
  });
  const server = await listen(folder, { env: { MM_HOME: folder.path("data") }, token: TWO_TOKENS });
  const [named, ...walked] = await outputsOf(await connect(server, { token: "ann:secret-1" }));
  assert.match(named, /^Refused/);
  assert.match(walked[0], /agent\.yaml/);
  assert.doesNotMatch(walked.join("\n"), /sessions\.db/);
});
