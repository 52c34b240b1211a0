// Agent.connect. The conformance suite runs over WebSocket too; these are the ways in which connecting differs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { test } from "node:test";
import { createServer } from "node:tls";
import { Agent, ExitedError, StartError } from "mini-me";
import { listen } from "../../../tests/support/listen.js";
import { scratch } from "../../../tests/support/scratch.js";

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
