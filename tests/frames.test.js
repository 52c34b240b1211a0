// The check behind every other test: it must fail on a wrong frame.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { test } from "node:test";
import { FrameChecker } from "./support/frames.js";
import { Peer } from "./support/peer.js";
import { Scratch } from "./support/scratch.js";

function faultIn(frame) {
  const checker = new FrameChecker();
  checker.sent({ id: 1, method: "session/prompt" });
  return checker.faultIn({ jsonrpc: "2.0", ...frame });
}

const update = (update) => ({ method: "session/update", params: { sessionId: "s", update } });

test("right frames pass", () => {
  const chunk = update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: "Hi" } });
  assert.equal(faultIn(chunk), undefined);
  assert.equal(faultIn({ id: 1, result: { stopReason: "end_turn" } }), undefined);
  assert.equal(faultIn({ id: null, error: { code: -32700, message: "Parse error" } }), undefined);
  assert.equal(faultIn({ method: "$/cancel_request", params: { requestId: 3 } }), undefined);
});

const wrongFrames = {
  "a chunk with bare text": [update({ sessionUpdate: "agent_message_chunk", content: "Hi" }), /content/],
  "a tool call with no title": [update({ sessionUpdate: "tool_call", toolCallId: "c" }), /title/],
  "an unknown stop reason": [{ id: 1, result: { stopReason: "done" } }, /stopReason/],
  "another method's result": [{ id: 1, result: { sessionId: "s" } }, /PromptResponse.*stopReason/],
  "a response to nothing": [{ id: 2, result: {} }, /no open request/],
  "an error with no message": [{ id: 1, error: { code: -32603 } }, /message/],
  "a request sent as a notification": [
    { method: "session/request_permission", params: {} },
    /no Notification/,
  ],
  "a method of the client's": [{ id: 9, method: "session/new", params: {} }, /no Request/],
  "a function call with no name": [{ id: 9, method: "_mm/function", params: {} }, /required/],
};

for (const [name, [frame, expected]] of Object.entries(wrongFrames)) {
  test(`${name} fails`, () => assert.match(faultIn(frame), expected));
}

test("a wrong frame fails the test that received it", async () => {
  const folder = new Scratch();
  const line = JSON.stringify({ jsonrpc: "2.0", ...update({ sessionUpdate: "tool_call" }) });
  await new Peer(spawn("echo", [line]), folder).exited;
  await assert.rejects(folder.remove(), /break the protocol/);
});
