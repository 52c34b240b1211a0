// `mm -acp -listen` and `-connect`: the transport, its limits and its life cycle.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createConnection } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { client, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { WebSocket } from "ws";
import { calling, sh } from "./support/calls.js";
import { chunk, sse, startModelServer } from "./support/model-server.js";
import { choose, isUpdate, processesOf, runMm, scratch, startMm, until } from "./support/peer.js";
import { connect, get, logged, metrics, openSocket, serve } from "./support/remote.js";
import { makeCertificates, needs, startProxy } from "./support/servers.js";
import { reopen } from "./support/store-tests.js";

const echo = [{ echo: "conversation", repeat: true }];
const endless = [{ text: ["Counting", { pause: 600 }] }];
const noting = {
  agent: { tools: ["write_file"] },
  script: [calling(["write_file", { path: "note", content: "Milk" }]), { text: "Noted" }, ...endless],
};

/** `mm -acp -connect`, in a folder of its own. */
const bridge = (t, { url, token }, { args = [], env } = {}) =>
  startMm(t, { args: ["-connect", url, ...args], env: { MM_TOKEN: token, ...env } });

/** The header of a client's text frame, masked with zeros. */
function frameHeader(length) {
  const header = Buffer.alloc(14);
  header.writeUInt16BE(0x81ff);
  header.writeBigUInt64BE(BigInt(length), 2);
  return header;
}

test("the official SDK's WebSocket client completes a turn, and cancels another", async (t) => {
  const { url, token, folder } = await serve(t, noting);
  const texts = [];
  const app = client({ name: "test" })
    .onRequest("session/request_permission", ({ params }) => choose("allow_once")(params))
    .onNotification("session/update", async ({ params: { sessionId, update }, agent }) => {
      if (update.content?.text) texts.push(update.content.text);
      if (update.content?.text === "Counting") await agent.notify("session/cancel", { sessionId });
    });
  const stream = createWebSocketStream(url, { WebSocket, headers: { Authorization: `Bearer ${token}` } });
  const stopReasons = await app.connectWith(stream, async (agent) => {
    await agent.request("initialize", { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
    const { sessionId } = await agent.request("session/new", { cwd: "/", mcpServers: [] });
    const prompt = async (text) =>
      (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason;
    return [await prompt("Note"), await prompt("Count")];
  });
  assert.deepEqual(stopReasons, ["end_turn", "cancelled"]);
  assert.deepEqual([texts, folder.read("note")], [["Noted", "Counting"], "Milk"]);
});

test("a frame is one message, a broken one is answered, and a binary one is ignored", async (t) => {
  const server = await serve(t, { script: echo });
  const mm = await connect(server);
  mm.socket.send(Buffer.from('{"jsonrpc": "2.0", "id": "binary", "method": "session/list"}'));
  mm.write("{broken");
  assert.equal((await mm.waitFor((frame) => frame.id === null)).error.code, -32700);
  assert.equal((await mm.prompt("a\nb\u2028😀")).text, "a\nb\u2028😀");
  assert.ok(!mm.frames.some((frame) => frame.id === "binary"));

  const socket = await openSocket(server);
  socket.send(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: {} }, null, 2));
  assert.equal(JSON.parse((await once(socket, "message"))[0]).result.protocolVersion, 1);
  socket.send(Buffer.from([0xff]), { binary: false });
  assert.equal((await once(socket, "close"))[0], 1007);
});

test("a client that does not read holds up its own model alone, and can still cancel", async (t) => {
  const pieces = 1024;
  let sent = 0;
  const piece = sse(chunk({ content: "x".repeat(64 << 10) }));
  const flood = { raw: Array.from({ length: pieces }, () => [piece, () => sent++]).flat() };
  const model = await startModelServer(t, [flood, "Hello"]);
  const server = await serve(t, { agent: { model: model.model, store: "none" } });
  const mm = await connect(server);
  const sessionId = await mm.newSession();
  mm.socket.pause();
  const turn = mm.prompt("Flood", { sessionId });
  await until(async () => sent > 0 && (await sleep(500, sent)) === sent, "the model to stall");

  assert.equal((await (await connect(server)).prompt("Hi")).text, "Hello");
  mm.notify("session/cancel", { sessionId });
  await model.requests[0].closed;
  assert.ok(sent < pieces, "the model was never held up");
  mm.socket.resume();
  assert.equal((await turn).stopReason, "cancelled");
});

test("connections, sessions, messages and headers have limits", async (t) => {
  const server = await serve(t, { script: echo, args: ["-max-connections", "2", "-max-sessions", "2"] });
  const [a, b] = [await connect(server), await connect(server)];
  await assert.rejects(openSocket(server), /503/);
  assert.equal((await get(server, "/healthz")).status, 200);

  const [sessionId] = [await a.newSession(), await b.newSession()];
  await assert.rejects(a.newSession(), { kind: "limit" });
  await a.request("session/close", { sessionId });
  await a.newSession();

  b.socket._socket.write(Buffer.concat([frameHeader((64 << 20) + 1), Buffer.alloc(1 << 20)]));
  assert.equal((await b.exited).status, 1009);
  await logged(server, "disconnected");
  await assert.rejects(openSocket(server, { headers: { padding: "x".repeat(17 << 10) } }), /431|ECONNRESET/);
  assert.equal((await (await connect(server)).prompt("Hi")).text, "Hi");
});

test("past 1,024 sockets that show no token the next is closed, and a client that has one goes on", async (t) => {
  const server = await serve(t, { script: [{ echo: "input" }] });
  const client = await connect(server);
  const { hostname: host, port } = new URL(server.url);
  const strangers = [];
  t.after(() => strangers.forEach((socket) => socket.destroy()));
  while (strangers.length <= 1024) {
    strangers.push(createConnection({ host, port }).resume());
    await once(strangers.at(-1), "connect");
  }
  await until(() => strangers.at(-1).closed, "the last socket to be closed");
  assert.equal(strangers.filter((socket) => socket.closed).length, 1);
  assert.equal((await client.prompt("Hi")).text, "Hi");
});

for (const how of ["is dropped", "falls silent"]) {
  test(`a connection that ${how} cancels its turns and frees what it held`, async (t) => {
    const server = await serve(t, {
      agent: { tools: ["shell"], yolo: true },
      script: [calling(sh("touch started; sleep 600")), ...echo],
      args: how === "falls silent" ? ["-ping", "1"] : [],
    });
    const mm = await connect(server);
    const sessionId = await mm.newSession();
    mm.prompt("1", { sessionId }).catch(() => {});
    await until(() => existsSync(server.folder.path("started")));
    if (how === "is dropped") mm.socket.terminate();
    else mm.socket.pause();

    await logged(server, "disconnected");
    await until(() => processesOf(server.folder).every(({ pid }) => pid === server.child.pid));
    const after = await metrics(server);
    assert.deepEqual([after.mm_connections, after.mm_sessions, after.mm_turns_running], [0, 0, 0]);
    assert.equal(after['mm_turns_total{outcome="cancelled"}'], 1);
    const next = await connect(server);
    await reopen(next, sessionId);
    assert.equal((await next.prompt("2", { sessionId })).text, "1\n2");
  });
}

test("pings keep an idle client, and one whose message is slow to arrive", async (t) => {
  const server = await serve(t, { script: echo, args: ["-ping", "1"] });
  const [idle, bridged] = [await connect(server), await bridge(t, server, { args: ["-ping", "1"] })];
  const slow = await openSocket(server, { autoPong: false });
  let [pings, answer] = [0];
  slow.on("ping", () => pings++).on("message", (text) => (answer = JSON.parse(text)));
  const message = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: {} });
  let padding = 1 << 16;
  slow._socket.write(frameHeader(padding + message.length));
  await until(() => {
    slow._socket.write(" ", () => {});
    padding--;
    return pings > 4 || slow.readyState !== WebSocket.OPEN;
  });
  slow._socket.write(" ".repeat(padding) + message);
  await until(() => answer || slow.readyState !== WebSocket.OPEN);
  assert.equal(answer?.result.protocolVersion, 1);
  for (const mm of [idle, bridged]) assert.equal((await mm.prompt("Hi")).text, "Hi");
});

test("a bridge whose client does not read keeps its connection", async (t) => {
  const script = [{ text: [{ text: "x".repeat(64 << 10), times: 1 << 20 }] }];
  const server = await serve(t, { agent: { store: "none" }, script, args: ["-ping", "1"] });
  const mm = await bridge(t, server, { args: ["-ping", "1"] });
  const sessionId = await mm.newSession();
  mm.child.stdout.pause();
  const turn = mm.prompt("Flood", { sessionId });
  let pings = 0;
  (await openSocket(server)).on("ping", () => pings++);
  await until(() => pings > 4);
  mm.notify("session/cancel", { sessionId });
  mm.child.stdout.resume();
  assert.equal((await turn).stopReason, "cancelled");
});

test("SIGTERM lets a running turn finish, question and all, and takes no new one", async (t) => {
  const server = await serve(t, noting);
  const [busy, idle] = [await connect(server), await connect(server)];
  let answer;
  busy.handle(
    "session/request_permission",
    (params) => new Promise((it) => (answer = () => it(choose("allow_once")(params)))),
  );
  const spare = await busy.newSession();
  const turn = busy.prompt("Note");
  await until(() => answer);

  server.child.kill("SIGTERM");
  assert.equal((await idle.exited).status, 1001);
  assert.equal((await get(server, "/healthz")).status, 503);
  await assert.rejects(openSocket(server), /503/);
  await assert.rejects(busy.prompt("More", { sessionId: spare }), { kind: "shutting_down" });
  answer();
  assert.equal((await turn).text, "Noted");
  assert.deepEqual([(await busy.exited).status, await server.exited], [1001, 0]);
});

test("a second SIGTERM cancels the running turns", async (t) => {
  const server = await serve(t, { script: endless });
  const mm = await connect(server);
  const turn = mm.prompt("Count");
  await mm.waitFor(isUpdate("agent_message_chunk"));
  server.child.kill("SIGTERM");
  await logged(server, "stopping");
  server.child.kill("SIGTERM");
  assert.deepEqual([(await turn).stopReason, await server.exited], ["cancelled", 0]);
});

test("the bridge carries a turn in the served folder, and frees its sessions as it ends", async (t) => {
  const server = await serve(t, noting);
  const mm = (await bridge(t, server)).handle("session/request_permission", choose("allow_once"));
  const { sessionId, text } = await mm.prompt("Note");
  assert.deepEqual([text, server.folder.read("note")], ["Noted", "Milk"]);
  await assert.rejects(mm.newSession({ cwd: mm.folder.home }), { kind: "forbidden" });
  assert.equal((await mm.close()).status, 0);

  const next = await bridge(t, server);
  await reopen(next, sessionId);
  const lost = assert.rejects(next.prompt("Count", { sessionId }), /the connection was lost/);
  await next.waitFor(isUpdate("agent_message_chunk"));
  await server.kill();
  await lost;
  assert.equal((await next.exited).status, 1);
});

test("the bridge gives up on a server that has fallen silent", async (t) => {
  const server = await serve(t, { script: echo });
  const mm = await bridge(t, server, { args: ["-ping", "1"] });
  server.child.kill("SIGSTOP");
  assert.equal((await mm.exited).status, 1);
  assert.match(mm.stderr, /the server fell silent/);
});

test("the bridge says why it cannot connect, and shows no secret", async (t) => {
  const { url } = await serve(t, { script: echo });
  for (const [address, MM_TOKEN, cause] of [
    [url, "", /needs the server's bearer token in MM_TOKEN/],
    [`${url.replace("//", "//me:hunter2@")}?key=hunter2`, "hunter2", /401.*token is missing or wrong/],
    [url.replace("/acp", "/"), "hunter2", /404.*the agent is at \/acp/],
    [url.replace("ws:", "http:"), "hunter2", /must start with ws:\/\/ or wss:\/\//],
  ]) {
    const { status, stderr } = await runMm(t, ["-acp", "-connect", address], { env: { MM_TOKEN } });
    assert.equal(status, 1);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /hunter2/);
  }
});

test("wss:// works through nginx if its certificate is trusted, and only then", needs("nginx"), async (t) => {
  const server = await serve(t, { script: echo });
  const { url, ca } = await startProxy(scratch(t), [server]);
  const through = (SSL_CERT_FILE) => bridge(t, { url, token: server.token }, { env: { SSL_CERT_FILE } });
  const long = "x".repeat(2 << 20);
  assert.ok((await (await through(ca)).prompt(long)).text === long);
  await assert.rejects(through(makeCertificates(scratch(t))), /certificate/);
});
