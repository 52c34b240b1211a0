// An ACP agent that does what `mm` never would: `node misbehaving-agent.js BEHAVIOUR.json`.
//
// The behaviour maps a method, or the text of a prompt, to a list of the actions below. Whatever it leaves out
// is done properly, and a request that the actions leave unanswered gets its usual result.
import { once, EventEmitter } from "node:events";
import { closeSync, readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { lineSplitter } from "../tests/support/frames.js";

const behaviour = JSON.parse(readFileSync(process.argv[2], "utf8"));
const arrivals = new EventEmitter();
const cancelled = new Set();
let lastId = 0;

const write = (data, stream = process.stdout) => new Promise((done) => stream.write(data, done));
const line = (frame) => `${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`;
const update = (sessionId, update) => line({ method: "session/update", params: { sessionId, update } });
const chunk = (sessionId, text) =>
  update(sessionId, { sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

function respond(request, response) {
  request.answered = true;
  return write(line({ id: request.id, ...response }));
}

const actions = {
  text: (text, { sessionId }) => write(chunk(sessionId, text)),
  update: (fields, { sessionId }) => write(update(sessionId, fields)),
  result: (result, request) => respond(request, { result }),
  error: (error, request) => respond(request, { error }),
  stderr: (text) => write(text, process.stderr),
  exit: (status) => process.exit(status),
  touch: (file) => writeFileSync(file, ""),

  /** Writes a line as it is, each character as one byte, so that it need not be UTF-8. */
  raw: (text) => write(Buffer.from(`${text}\n`, "latin1")),

  /** Sends text, pausing inside each character of several bytes. */
  async trickle(text, { sessionId }) {
    for (const byte of Buffer.from(chunk(sessionId, text))) {
      await write(Buffer.of(byte));
      if (byte > 0x7f) await sleep(5);
    }
  },

  /** Sends text again and again, as fast as the client reads, until a cancel. */
  async flood({ text, times }, { sessionId }) {
    const frame = chunk(sessionId, text);
    for (let sent = 0; sent < times && !cancelled.has(sessionId); sent++) {
      await write(frame);
      await new Promise(setImmediate); // Lets a cancel in.
    }
  },

  /** Sends a request, then says the client's response as text. */
  async request({ id = `request-${++lastId}`, method, params }, { sessionId }) {
    const response = once(arrivals, `response ${id}`);
    await write(line({ id, method, params: { sessionId, ...params } }));
    await write(chunk(sessionId, JSON.stringify((await response)[0])));
  },

  /** Waits until some session has been cancelled. */
  async awaitCancel() {
    if (cancelled.size === 0) await once(arrivals, "cancel");
  },

  /** Stays alive whatever becomes of its input, and ignores SIGTERM. */
  linger() {
    process.removeAllListeners("SIGTERM").on("SIGTERM", () => {});
    process.stdin.removeAllListeners("end");
    setInterval(() => {}, 1000);
  },

  /** Closes its input, so that the client's next write breaks the pipe, and exits a little later. */
  closeInput(status) {
    process.stdin.removeAllListeners("end").destroy();
    closeSync(0);
    setTimeout(() => process.exit(status), 300);
  },
};

let sessions = 0;

async function serve({ id, method, params }) {
  const sessionId = method === "session/new" ? `session-${++sessions}` : params?.sessionId;
  const request = { id, sessionId, answered: false };
  for (const action of behaviour[params?.prompt?.[0].text] ?? behaviour[method] ?? []) {
    const [[name, value]] = Object.entries(action);
    await actions[name](value, request);
  }
  if (request.answered) return;
  const result = {
    initialize: { protocolVersion: 1 },
    "session/new": { sessionId },
    "session/prompt": { stopReason: cancelled.has(sessionId) ? "cancelled" : "end_turn" },
  }[method];
  await respond(request, result ? { result } : { error: { code: -32601, message: "Method not found" } });
}

function receive(text) {
  const frame = JSON.parse(text);
  if (frame.method === undefined) arrivals.emit(`response ${frame.id}`, frame);
  else if (frame.id !== undefined) serve(frame);
  else if (frame.method === "session/cancel") arrivals.emit("cancel", cancelled.add(frame.params.sessionId));
}

process.stdout.on("error", () => {}); // The client may stop listening first.
process.stdin.on("data", lineSplitter(receive)).on("end", () => process.exit(0));
