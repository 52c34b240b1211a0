// What a server tells its operator: health, metrics, logs and traces.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { calling } from "./support/calls.js";
import { startCollector } from "./support/collector.js";
import { startModelServer } from "./support/model-server.js";
import { startMm } from "./support/peer.js";
import { connect, get, logged, metrics, openSocket, serve } from "./support/remote.js";

const [TRACE, PARENT] = ["ab".repeat(16), "cd".repeat(8)];
const traceparent = `00-${TRACE}-${PARENT}-01`;
const hello = [{ text: "Hello" }];

/** Runs a turn with a call that works and one that fails, then a turn whose model fails. */
async function twoTurns(t, { env, prompt, ...options } = {}) {
  const read = (path) => ["read_file", { path }];
  const model = await startModelServer(t, [
    { ...calling(read("private"), read("missing")), usage: { input: 10, output: 2 } },
    { text: "private answer", usage: { input: 20, output: 3 } },
    { status: 401, json: { error: { message: "No\nentry" } } },
  ]);
  const server = await serve(t, {
    agent: { name: "reader", model: "openai/double", tools: ["read_file"], yolo: true },
    files: { private: "private text" },
    env: { OPENAI_BASE_URL: model.url, OPENAI_API_KEY: "private-key", ...env },
    token: "ann:private-secret",
  });
  const mm = await connect(server, options);
  const { sessionId } = await mm.prompt("private prompt", prompt);
  await assert.rejects(mm.prompt("private prompt", { sessionId }), { kind: "model" });
  return { server, sessionId };
}

test("/healthz needs no token, and /metrics counts what happened", async (t) => {
  const { server } = await twoTurns(t);
  assert.equal(await (await get(server, "/healthz", "")).text(), "ok\n");
  const response = await get(server, "/metrics");
  assert.match(response.headers.get("content-type"), /^application\/openmetrics-text/);
  assert.match(await response.text(), /^# TYPE mm_turn_duration_seconds histogram$.*# EOF\n$/ms);
  const counts = Object.entries(await metrics(server)).filter(([name]) => !/_(bucket|sum)\b/.test(name));
  assert.deepEqual(Object.fromEntries(counts), {
    mm_connections: 1,
    mm_sessions: 1,
    mm_turns_running: 0,
    'mm_turns_total{outcome="end_turn"}': 1,
    'mm_turns_total{outcome="error"}': 1,
    'mm_tokens_total{type="input"}': 30,
    'mm_tokens_total{type="output"}': 5,
    'mm_tool_calls_total{status="completed"}': 1,
    'mm_tool_calls_total{status="failed"}': 1,
    mm_turn_duration_seconds_count: 2,
  });
});

test("logs are JSON lines with no secret and no content, at any level", async (t) => {
  const { server, sessionId } = await twoTurns(t, { env: { MM_LOG: "trace" } });
  await assert.rejects(openSocket(server, { token: "private-guess" }), /401/);
  await server.stop();
  const logs = server.logs();
  assert.ok(logs.every(({ timestamp, level }) => Date.parse(timestamp) && level));
  assert.equal((await logged(server, "connected")).token, "ann");
  assert.match((await logged(server, "refused")).cause, /token/);
  const turns = logs.filter(({ session }) => session === sessionId);
  assert.deepEqual(
    turns.map(({ outcome }) => outcome),
    ["end_turn", "error"],
  );
  assert.match(turns[1].error, /No.*entry/);
  assert.doesNotMatch(JSON.stringify(logs), /private/);
});

test("traces continue the client's, in the gen_ai conventions and without content", async (t) => {
  const { url, spans, requests } = await startCollector(t);
  const ofConnection = "ef".repeat(16);
  const { server, sessionId } = await twoTurns(t, {
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_HEADERS: "x-key=a%20b==, x-more=c" },
    headers: { traceparent: `00-${ofConnection}-${PARENT}-01` },
    prompt: { _meta: { traceparent } },
  });
  await server.stop();

  const below = (trace, id) =>
    spans
      .filter((span) => span.trace === trace && span.parent === id)
      .flatMap((span) => [
        span.name + (span.failed ? "!" : ""),
        ...below(trace, span.id).map((it) => `> ${it}`),
      ])
      .sort();
  assert.deepEqual(below(TRACE, PARENT), [
    "> > chat double",
    "> > chat double",
    "> > execute_tool read_file",
    "> > execute_tool read_file!",
    "> invoke_agent reader",
    "session/prompt",
  ]);
  assert.deepEqual(below(ofConnection, PARENT), [
    "> > chat double!",
    "> invoke_agent reader!",
    "session/prompt",
  ]);

  const genAi = (name) => {
    const all = Object.entries(spans.find((span) => span.name === name).attributes);
    return Object.fromEntries(
      all.filter(([key]) => key.startsWith("gen_ai.")).map(([k, v]) => [k.slice(7), v]),
    );
  };
  assert.deepEqual(genAi("invoke_agent reader"), {
    "operation.name": "invoke_agent",
    "agent.name": "reader",
    "conversation.id": sessionId,
  });
  assert.deepEqual(genAi("chat double"), {
    "operation.name": "chat",
    "provider.name": "openai",
    "request.model": "double",
    "usage.input_tokens": 10,
    "usage.output_tokens": 2,
  });
  const { "tool.call.id": id, ...tool } = genAi("execute_tool read_file");
  assert.deepEqual(
    [typeof id, tool],
    ["string", { "operation.name": "execute_tool", "tool.name": "read_file" }],
  );
  assert.equal(spans.findLast(({ name }) => name === "chat double").attributes["error.type"], "auth");
  assert.equal(spans[0].resource["service.name"], "mm");
  for (const { url, headers, body } of requests) {
    assert.deepEqual([url, headers["x-key"], headers["x-more"]], ["/v1/traces", "a b==", "c"]);
    assert.ok(!body.includes("private"));
  }
});

test("a local mm sends traces too, and a broken traceparent starts a new one", async (t) => {
  const { url, spans } = await startCollector(t);
  const env = { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/v1/traces`, OTEL_SERVICE_NAME: "mine" };
  const mm = await startMm(t, { script: hello, env });
  await mm.prompt("Hi", { _meta: { traceparent: "00-broken" } });
  await mm.close();
  const { parent, resource } = spans.find(({ name }) => name === "session/prompt");
  assert.deepEqual([parent, resource["service.name"]], [undefined, "mine"]);
});

test("traces stay off when they are disabled, or their protocol is not spoken", async (t) => {
  const { url, requests } = await startCollector(t);
  for (const [name, value] of [
    ["OTEL_SDK_DISABLED", "true"],
    ["OTEL_TRACES_EXPORTER", "none"],
    ["OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"],
  ]) {
    const server = await serve(t, {
      script: hello,
      env: { OTEL_EXPORTER_OTLP_ENDPOINT: url, [name]: value },
    });
    await (await connect(server)).prompt("Hi", { _meta: { traceparent } });
    await server.stop();
    if (value === "grpc") await logged(server, "traces are off: mm sends OTLP as http/protobuf");
  }
  assert.deepEqual(requests, []);
});

test(
  "without OTEL_* variables no exporter starts",
  { skip: !existsSync("/proc/self") && "it needs /proc" },
  async (t) => {
    const { url } = await startCollector(t);
    const hasExporter = async (env) => {
      const server = await serve(t, { script: hello, env });
      await (await connect(server)).prompt("Hi", { _meta: { traceparent } });
      const tasks = `/proc/${server.child.pid}/task`;
      return readdirSync(tasks).some((id) =>
        /^OpenTelemetry/.test(readFileSync(`${tasks}/${id}/comm`, "utf8")),
      );
    };
    assert.deepEqual(
      [await hasExporter({}), await hasExporter({ OTEL_EXPORTER_OTLP_ENDPOINT: url })],
      [false, true],
    );
  },
);
