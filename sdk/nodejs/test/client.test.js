// What is particular to Node.js. The conformance suite has the behaviour that all clients share.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners, once } from "node:events";
import { Readable } from "node:stream";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { Agent, ConfigError, file, image, OutputError, ProtocolError, StartError, tool } from "mini-me";
import { z } from "zod";
import { runCommand } from "../../../tests/support/command.js";
import { assertNoProcessLeft } from "../../../tests/support/processes.js";
import { mmBin, ROOT, scratch } from "../../../tests/support/scratch.js";

const call = (name, args = {}) => ({ calls: [{ name, arguments: args }] });
const ECHO = { echo: "input" };
const SLOW = { when: "Count", text: ["one", { pause: 600 }] };

async function start(t, contents, options) {
  const folder = scratch(t, contents);
  const agent = await Agent.start(folder.path("agent.yaml"), {
    cwd: folder.dir,
    processEnv: folder.env,
    ...options,
  });
  folder.defer(() => agent.close());
  return agent;
}

/** Has the model call a function, and gives that call as it ended. */
async function callOnce(t, definition, args) {
  const tools = [tool({ name: "f", description: "Does it.", ...definition })];
  const agent = await start(t, { script: [call("f", args), ECHO] }, { tools });
  return (await agent.run("Go")).toolCalls[0];
}

async function misbehave(t, behaviour, options) {
  const folder = scratch(t, { files: { "behaviour.json": behaviour } });
  const command = [
    process.execPath,
    `${ROOT}/conformance/misbehaving-agent.js`,
    folder.path("behaviour.json"),
  ];
  const agent = await Agent.spawn(command, { processEnv: folder.env, ...options });
  folder.defer(() => agent.close());
  return agent;
}

/** Runs `source` as a program of its own, in a process group of its own, with `agent` started. */
async function runProgram(t, contents, source) {
  const preamble = `import { Agent } from "${ROOT}/sdk/nodejs/minime.js"; const agent = await Agent.start("agent.yaml");`;
  const folder = scratch(t, { ...contents, files: { "program.mjs": preamble + source } });
  const env = { ...folder.env, MM_BIN: mmBin() };
  const ended = await runCommand([process.execPath, "program.mjs"], { cwd: folder.dir, env, detached: true });
  await assertNoProcessLeft(folder);
  return ended;
}

test("an agent that is never closed lets the program end", async (t) => {
  const ended = await runProgram(t, { script: [ECHO] }, `console.log((await agent.run("Hi")).text);`);
  assert.deepEqual([ended.status, ended.stdout], [0, "Hi\n"]);
});

test("a Ctrl-C that the program handles doesn't reach the agent", async (t) => {
  const source = `
    const turn = agent.stream("Count");
    process.on("SIGINT", () => turn.cancel());
    for await (const event of turn) process.kill(-process.pid, "SIGINT");
    console.log((await turn.result).stopReason, (await agent.run("Hi")).text);`;
  assert.equal((await runProgram(t, { script: [SLOW, ECHO] }, source)).stdout, "cancelled Hi\n");
});

test("refusals for want of a handler are warned of once", async (t) => {
  const contents = { agent: { tools: ["list_files"] }, script: [call("list_files"), ECHO] };
  const { stderr } = await runProgram(t, contents, `await agent.run("One"); await agent.run("Two");`);
  assert.equal(stderr.match(/MiniMeWarning.*list_files.*onPermission/g).length, 1);
});

test("a failed stream that nobody reads is no unhandled rejection", async (t) => {
  const source = `agent.stream("One"); await agent.run("Two").catch(() => {}); await agent.close();`;
  const ended = await runProgram(t, { script: [{ error: { kind: "auth" } }] }, source);
  assert.deepEqual([ended.status, ended.stderr], [0, ""]);
});

test("a signal cancels, before the turn too, and keeps no listener", async (t) => {
  const agent = await start(t, { script: [SLOW] });
  const controller = new AbortController();
  const turn = agent.stream("Count", { signal: controller.signal });
  for await (const event of turn) controller.abort(event);
  assert.equal((await turn.result).stopReason, "cancelled");
  assert.equal((await agent.run("Count", { signal: controller.signal })).stopReason, "cancelled");
  assert.deepEqual(getEventListeners(controller.signal, "abort"), []);
});

test("a timeout that is null, or too long for a timer, doesn't fire at once", async (t) => {
  const agent = await start(t, { script: [{ pause: 0.05, text: "Hi" }] });
  for (const timeoutMs of [null, 2 ** 40])
    assert.equal((await agent.run("Hi", { timeoutMs })).stopReason, "end_turn");
});

test("cancelling a queued turn spares the running one; the session's cancel spares none", async (t) => {
  const session = await (await start(t, { script: [{ ...SLOW, repeat: true }, ECHO] })).newSession();
  const [running, second, third] = ["Count", "Second", "Third"].map((prompt) => session.stream(prompt));
  second.cancel();
  assert.equal((await second.result).stopReason, "cancelled");
  for await (const event of running) if (event.type === "text") session.cancel();
  assert.equal((await running.result).text, "one");
  assert.equal((await third.result).stopReason, "cancelled");
});

test("a long stream's result can be awaited without reading its events", async (t) => {
  const agent = await misbehave(t, { Go: [{ flood: { text: "x".repeat(10_000), times: 500 } }] });
  assert.equal((await agent.stream("Go").result).text.length, 5_000_000);
});

test("callbacks run in the asynchronous context of the call that began the turn", async (t) => {
  const customer = new AsyncLocalStorage();
  const whoami = tool({ name: "whoami", description: "Names the customer.", run: () => customer.getStore() });
  const agent = await start(t, { script: [call("whoami"), ECHO] }, { tools: [whoami] });
  const replies = await Promise.all(
    ["Ada", "Bob"].map((name) => customer.run(name, () => agent.run("Who?"))),
  );
  assert.deepEqual(
    replies.map((reply) => reply.text),
    ["Ada", "Bob"],
  );
});

test("two sessions that prompt each other fail rather than deadlock", async (t) => {
  const agent = await start(t, { script: [call("ask"), ECHO] });
  const asking = (other) => ({
    tools: [
      tool({ name: "ask", description: "Asks the other.", run: async () => (await other().run("Go")).text }),
    ],
  });
  const first = await agent.newSession(asking(() => second));
  const second = await agent.newSession(asking(() => first));
  assert.match((await first.run("Go")).text, /cannot prompt its own session/);
});

test("the handler's signal aborts when the turn is cancelled", async (t) => {
  let withdrawn;
  const onPermission = (_, { signal }) => {
    withdrawn = once(signal, "abort");
    turn.cancel();
    return withdrawn;
  };
  const agent = await start(
    t,
    { agent: { tools: ["list_files"] }, script: [call("list_files")] },
    { onPermission },
  );
  const turn = agent.stream("List");
  assert.equal((await turn.result).stopReason, "cancelled");
  await withdrawn;
});

test("a Standard Schema's defaults and refinements apply to arguments and answers", async (t) => {
  const even = z.number().refine((n) => n % 2 === 0, "must be even");
  const add = tool({
    name: "add",
    description: "Adds.",
    parameters: z.object({ a: even, b: z.number().default(10) }),
    run: ({ a, b }) => a + b,
  });
  const script = [call("add", { a: 1 }), call("add", { a: 2 }), call("final_answer", { sum: 13 })];
  const agent = await start(t, { script }, { tools: [add] });

  const reply = await agent.run("Add", { output: z.object({ sum: z.number().transform(String) }) });
  assert.match(reply.toolCalls[0].output, /a: must be even/);
  assert.equal(reply.toolCalls[1].output, "12");
  assert.deepEqual(reply.output, { sum: "13" });
  await assert.rejects(agent.run("Add", { output: z.object({ sum: even }) }), OutputError);
});

test("a value that isn't JSON is a tool error", async (t) => {
  const circle = {};
  circle.self = circle;
  assert.match((await callOnce(t, { run: () => circle })).output, /circular/);
});

test("a Map and a Set in a result keep their content", async (t) => {
  const run = () => [new Map([["tags", new Set(["a"])]]), new Map([[{ id: 1 }, 2]])];
  assert.equal((await callOnce(t, { run })).output, '[{"tags":["a"]},[[{"id":1},2]]]');
});

test("whatever a function throws, the model reads its cause", async (t) => {
  for (const [thrown, output] of [
    [{ code: 116, message: "No rows" }, /^No rows$/],
    [Object.assign(Object.create(null), { status: 404 }), /status: 404/],
    [
      new AggregateError([new Error("IPv6 refused"), new Error("IPv4 refused")]),
      /IPv6 refused; IPv4 refused/,
    ],
    [new RangeError(), /RangeError/],
  ]) {
    assert.match((await callOnce(t, { run: () => Promise.reject(thrown) })).output, output);
  }
});

test("large integers keep their digits on the way to a function and back", async (t) => {
  const json = String.raw`{"ids":[9007199254740993,-9223372036854775808,9007199254740991],"ratio":0.12345678901234568,"text":"\\\":9007199254740993\\"}`;
  let seen;
  const made = await callOnce(t, { parameters: { type: "object" }, run: (args) => (seen = args) }, json);
  assert.deepEqual(seen, { ...JSON.parse(json), ids: [2n ** 53n + 1n, -(2n ** 63n), 2 ** 53 - 1] });
  assert.deepEqual(made.arguments, seen);
  assert.equal(made.output, json);
  assert.equal(
    (await callOnce(t, { run: () => [10n ** 25n + 1n] })).output,
    '["10000000000000000000000001"]',
  );
});

test("a large integer is never rounded to fit a number", async (t) => {
  const [json, asNumber] = ['{"id":9007199254740993}', z.object({ id: z.number() })];
  const made = await callOnce(t, { parameters: asNumber, run: () => "ran" }, json);
  assert.equal(made.status, "failed");
  assert.match(made.output, /id: .*expected number/);

  const agent = await start(t, { script: [call("final_answer", json)] });
  assert.deepEqual((await agent.run("Go", { output: { type: "object" } })).output, { id: 2n ** 53n + 1n });
  await assert.rejects(agent.run("Go", { output: asNumber }), OutputError);
});

test("a hook can halt the turn", async (t) => {
  const hooks = { pre_tool_use: [() => ({ continue: false, stopReason: "Over budget" })] };
  const agent = await start(t, { agent: { tools: ["list_files"] }, script: [call("list_files")] }, { hooks });
  const { stopReason, reason } = await agent.run("Go");
  assert.deepEqual([stopReason, reason], ["refusal", "Over budget"]);
});

test("a session ends in the context of whoever opened it, not of whoever started the agent", async (t) => {
  const customer = new AsyncLocalStorage();
  const seen = [];
  const hooks = { session_end: [() => void seen.push(customer.getStore())] };
  const agent = await customer.run("Ada", () => start(t, { script: [ECHO] }, { hooks }));
  await customer.run("Bob", () => agent.run("Hi"));
  await agent.close();
  assert.deepEqual(seen, ["Bob"]);
});

test("of two resumes at once, one gets the session and the other is told so", async (t) => {
  const agent = await start(t, { script: [{ ...ECHO, repeat: true }] });
  const saved = await agent.newSession();
  await saved.run("Hi");
  await saved.close();
  const first = agent.resumeSession(saved.id);
  await assert.rejects(agent.loadSession(saved.id), { kind: "busy" });
  assert.equal((await (await first).run("Again")).text, "Again");
});

test("closing the agent cancels a run that has only just begun", async (t) => {
  const agent = await start(t, { script: [SLOW] });
  const [reply] = await Promise.all([agent.run("Count"), agent.close()]);
  assert.equal(reply.stopReason, "cancelled");
});

test(
  "destroying a stream made of a turn cancels it while the model is silent",
  { timeout: 60_000 },
  async (t) => {
    const turn = (await start(t, { script: [SLOW] })).stream("Count");
    const readable = Readable.from(turn);
    await once(readable, "data");
    await setImmediate();
    readable.destroy();
    assert.equal((await turn.result).stopReason, "cancelled");
  },
);

test("any number of turns can share a signal", async (t) => {
  const agent = await start(t, { script: [SLOW, ECHO] });
  const controller = new AbortController();
  const { signal } = controller;
  const running = Array.from({ length: 12 }, () => agent.run("Count", { signal }));
  await agent.run("Hi", { signal });
  assert.equal(getEventListeners(signal, "abort").length, 1, "Node.js warns of a leak at eleven");
  controller.abort();
  for (const reply of await Promise.all(running)) assert.equal(reply.stopReason, "cancelled");
});

test("a traceparent travels under the key that ACP reserves for it", async (t) => {
  const traceparent = `00-${"1".repeat(32)}-${"2".repeat(16)}-01`;
  const folder = scratch(t, { script: [ECHO] });
  const command = ["sh", "-c", `cd "$0" && tee sent | "$1" -acp -config agent.yaml`, folder.dir, mmBin()];
  const agent = await Agent.spawn(command, { processEnv: folder.env });
  await agent.run("Hi", { traceparent }).finally(() => agent.close());
  assert.ok(folder.read("sent").includes(`"_meta":{"traceparent":"${traceparent}"}`));
});

test("half an emoji in a prompt becomes U+FFFD", async (t) => {
  const agent = await start(t, { script: [ECHO] });
  assert.equal((await agent.run("😀😀".slice(0, 3))).text, "😀\ufffd");
});

test("a message over 64 MiB is refused, in either direction", async (t) => {
  const huge = "x".repeat(65 * 2 ** 20);
  const agent = await misbehave(t, { Talk: [{ text: huge }] });
  await assert.rejects(agent.run(huge), { kind: "limit" });
  await assert.rejects(
    agent.run("Talk"),
    (error) => error instanceof ProtocolError && /64 MiB/.test(error.message),
  );
});

test("a start can be aborted", async (t) => {
  const signal = AbortSignal.timeout(50);
  await assert.rejects(misbehave(t, { initialize: [{ awaitCancel: true }] }, { signal }), StartError);
});

test("mistakes in options and prompts are named", async (t) => {
  await assert.rejects(start(t, { script: [ECHO] }, { sytem: "Hi" }), (error) => {
    return error instanceof ConfigError && /sytem.*system/s.test(error.message);
  });
  await assert.rejects(Agent.start({ onPermision: () => true }), /onPermision is not an option/);
  await assert.rejects(Agent.start({ tools: [() => 1] }), /wrap a function in tool/);
  await assert.rejects(
    Agent.start({ permissions: { deny: () => true } }),
    /permissions\.deny is not an option/,
  );
  await assert.rejects(Agent.start({ agents: { helper: new URL(import.meta.url) } }), /agents\.helper.*URL/);
  const taking = (parameters) => Agent.start({ tools: [tool({ name: "find", parameters, run() {} })] });
  await assert.rejects(taking({ id: z.string() }), /TypeError: tool find: .*z\.object/);
  await assert.rejects(taking(z.object({ day: z.date() })), /TypeError: tool find: Date/);
  await assert.rejects(Agent.spawn("goose acp"), /is an array/);
  await assert.rejects(image(Buffer.from("text")), /not a PNG/);
  const agent = await misbehave(t, {});
  await assert.rejects(agent.run(["Read", file(new URL(import.meta.url))]), /await missing/);
  await assert.rejects(
    agent.run("Hi", { onPermission: () => false }),
    /onPermission is not an option of a turn/,
  );
  await assert.rejects(agent.run("Hi", { timeoutMs: NaN }), /timeoutMs is a number/);
  await assert.rejects(agent.run("Hi", { signal: new AbortController() }), /signal is an AbortSignal/);
});

test("a file that isn't text is attached as bytes", async (t) => {
  const folder = scratch(t, { files: { "a b.bin": Buffer.of(0xff, 0) } });
  const { resource } = await file(folder.path("a b.bin"));
  assert.match(resource.uri, /^file:.*a%20b\.bin$/);
  assert.equal(resource.blob, "/wA=");
});
