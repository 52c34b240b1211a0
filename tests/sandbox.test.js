// The sandbox, on the real kernel.
import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { calling, runCalls, sh } from "./support/calls.js";

const skip = process.platform !== "linux" && "the sandbox needs Linux";
const files = { "in/x": "", "out/x": "kept", "extra/x": "", "more/x": "" };
const session = (folder) => ({ cwd: folder.path("in") });
const statuses = (turn) => turn.toolCalls.map((call) => call.status).join(" ");

test("shell and command tools write only to the session's folder and those listed", { skip }, async (t) => {
  const agent = {
    yolo: true,
    tools: ["shell", { name: "stray", run: "touch ../out/y" }],
    sandbox: { write: ["extra"] },
    hooks: { stop: [{ run: "echo hook > ../out/hook" }] },
  };
  const allowed = sh("cat ../out/x >/dev/null && mkdir d && touch d/a && mv d/a ../extra/a");
  const refused = ["echo > ../out/x", "truncate -s0 ../out/x", "rm ../out/x", "ln ../out/x link"].map(sh);
  const turn = await runCalls(t, [allowed, ...refused, ["stray"]], { agent, files, session });
  assert.equal(statuses(turn), "completed failed failed failed failed failed");
  assert.deepEqual([turn.folder.read("out/x"), turn.folder.read("out/hook")], ["kept", "hook\n"]);
});

for (const network of [false, true]) {
  test(`network: ${network} holds for TCP and UDP`, { skip }, async (t) => {
    const [tcp, udp] = [
      createServer((peer) => peer.destroy()).listen(0, "127.0.0.1"),
      createSocket("udp4").bind(0, "127.0.0.1"),
    ];
    await Promise.all([once(tcp, "listening"), once(udp, "listening")]);
    t.after(() => [tcp, udp].forEach((server) => server.close()));
    const reach = (protocol, server) =>
      sh(`bash -c ': > /dev/${protocol}/127.0.0.1/${server.address().port}'`);
    const turn = await runCalls(t, [reach("tcp", tcp), reach("udp", udp)], {
      agent: { yolo: true, tools: ["shell"], sandbox: { network } },
    });
    assert.equal(statuses(turn), network ? "completed completed" : "failed failed");
  });
}

test("a called agent gets only what both sandboxes grant", { skip }, async (t) => {
  const helper = {
    model: "script/helper.yaml",
    yolo: true,
    tools: ["shell"],
    sandbox: { write: ["extra", "out"] },
  };
  const script = [
    calling(...["extra", "out", "more"].map((dir) => sh(`touch ../${dir}/y`))),
    { text: "Done" },
  ];
  const agent = { yolo: true, agents: { helper }, sandbox: { write: ["extra", "more"] } };
  const turn = await runCalls(t, [["helper", { task: "Go" }]], {
    agent,
    files: { ...files, "helper.yaml": script },
    session,
  });
  assert.equal(statuses(turn), "completed completed failed failed");
});

test("a link put in a writable folder's place grants nothing", { skip }, async (t) => {
  const agent = { yolo: true, tools: ["shell"], sandbox: { write: ["in/cache"] } };
  const calls = [sh("rm -r cache && ln -s ../out cache"), sh("echo > ../out/x")];
  const turn = await runCalls(t, calls, { agent, files: { ...files, "in/cache/x": "" }, session });
  assert.deepEqual([statuses(turn), turn.folder.read("out/x")], ["completed failed", "kept"]);
});
