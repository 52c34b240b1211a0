// Agent.connect. The conformance suite runs over WebSocket too; these are the ways in which connecting differs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { test } from "node:test";
import { createServer } from "node:tls";
import { Agent, ExitedError, StartError } from "mini-me";
import { WebSocketServer } from "ws";
import { listen } from "../../../tests/support/listen.js";
import { scratch, until } from "../../../tests/support/scratch.js";

const script = [{ when: "Count", text: ["one", { pause: 600 }] }, { text: "Hello" }];

test("a wrong token is named as the cause, and never shown", async (t) => {
  const { url } = await listen(scratch(t, { script }));
  await assert.rejects(Agent.connect(`${url}?key=hunter2`, { token: "hunter2" }), (error) => {
    assert.ok(error instanceof StartError);
    assert.match(error.message, /token was refused/);
    return !error.message.includes("hunter2");
  });
});

test("when the server dies, the pending turn and later calls fail", async (t) => {
  const { url, token, kill } = await listen(scratch(t, { script }));
  const agent = await Agent.connect(url, { token });
  await assert.rejects(async () => {
    for await (const event of agent.stream("Count")) if (event.type === "text") await kill();
  }, ExitedError);
  await assert.rejects(agent.run("Hi"), ExitedError);
  await agent.close();
});

test("a client that has stopped reading still shows that it is alive", async (t) => {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  await once(server, "listening");
  t.after(() => server.close());
  let pongs = 0;
  server.on("connection", (peer) => {
    const send = (frame) => peer.send(JSON.stringify({ jsonrpc: "2.0", ...frame }));
    const update = {
      sessionUpdate: "agent_message_chunk",
      content: { type: "text", text: "x".repeat(2 ** 21) },
    };
    peer.on("pong", () => pongs++);
    peer.on("message", (text) => {
      const { id, method } = JSON.parse(text);
      if (method === "session/prompt") send({ method: "session/update", params: { sessionId: "s", update } });
      else if (method === "session/cancel") peer.close();
      else send({ id, result: { protocolVersion: 1, sessionId: "s" } });
    });
  });

  const agent = await Agent.connect(`ws://127.0.0.1:${server.address().port}/acp`);
  agent.stream("Flood");
  await until(() => pongs > 0, "a heartbeat").finally(() => agent.close());
});

test("wss:// works through a proxy whose certificate is trusted, and only then", async (t) => {
  const folder = scratch(t, { script });
  const { url, token } = await listen(folder);
  const request =
    "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key.pem -out cert.pem";
  const subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", `${request} ${subject}`.split(" "), { cwd: folder.dir, stdio: "ignore" });

  const [key, cert] = ["key.pem", "cert.pem"].map((name) => folder.read(name));
  const proxy = createServer({ key, cert }, (socket) => {
    pipeline(socket, connect(Number(new URL(url).port), "127.0.0.1"), socket, () => {});
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  t.after(() => proxy.close());

  const secure = `wss://127.0.0.1:${proxy.address().port}/acp`;
  await assert.rejects(Agent.connect(secure, { token }), /self.signed certificate/);
  const agent = await Agent.connect(secure, { token, ca: cert });
  assert.equal((await agent.run("Hi")).text, "Hello");
  await agent.close();
});
