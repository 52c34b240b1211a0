// A raw ACP client for the runtime's tests. It hides nothing of the wire, and fails the test if `mm` sends
// a frame that ACP's schema rejects.
//
//   const mm = await startMm(t, { agent: { tools: ["shell"] }, script: [{ text: "Hello" }] });
//   const { text, stopReason } = await mm.prompt("Hi");
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { EventEmitter } from "node:events";
import { existsSync } from "node:fs";
import { FrameChecker, lineSplitter, parseFrame } from "./frames.js";
import { mmBin, PATIENCE_MS, scratch } from "./scratch.js";

export { runMm } from "./command.js";
export { assertNoProcessLeft, processesOf } from "./processes.js";
export { mmBin, ROOT, scratch, until } from "./scratch.js";

/** Starts `mm` as {@link spawnMm} does, and initializes it with the extra params in `initialize`. */
export async function startMm(t, { initialize, ...options } = {}) {
  const peer = spawnMm(t, options);
  peer.initialized = await peer.request("initialize", { protocolVersion: 1, ...initialize });
  return peer;
}

/**
 * Starts `mm -acp -config agent.yaml ARGS` among `{agent, script, files}`, or in an existing `folder`, with
 * extra `env`. With no agent file there is no `-config`. The process is ended after the test.
 */
export function spawnMm(t, { folder = scratch(t), args = [], env, patience, ...contents } = {}) {
  folder.populate(contents);
  const config = existsSync(folder.path("agent.yaml")) ? ["-config", "agent.yaml"] : [];
  const child = spawn(mmBin(), ["-acp", ...config, ...args], {
    cwd: folder.dir,
    env: { ...folder.env, ...env },
  });
  return new Peer(child, folder, patience);
}

/** A handler for `session/request_permission` that picks the option of this kind. */
export function choose(kind, meta) {
  return ({ options }) => ({
    outcome: { outcome: "selected", optionId: options.find((option) => option.kind === kind).optionId },
    ...(meta && { _meta: { mm: meta } }),
  });
}

/** A predicate for `waitFor`: a `session/update` of this kind. */
export const isUpdate = (kind) => (frame) => frame.params?.update?.sessionUpdate === kind;

export class Peer {
  /** Every frame that `mm` has sent, in order. */
  frames = [];
  stderr = "";
  /** Resolves to `{status, signal}`. */
  exited;

  #checker = new FrameChecker();
  #faults = [];
  #handlers = new Map();
  #changes = new EventEmitter().setMaxListeners(0);
  #nextId = 1;
  #ended = false;
  #patience;

  constructor(child, folder, patience = PATIENCE_MS) {
    this.child = child;
    this.folder = folder;
    this.#patience = patience;
    child.stdin.on("error", () => {}); // The exit tells more than the broken pipe does.
    child.stdout.on(
      "data",
      lineSplitter((line) => this.#receive(line)),
    );
    child.stderr.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    child.on("error", (error) => (this.stderr += error.message));
    this.exited = new Promise((resolve) => {
      child.on("close", (status, signal) => {
        this.#ended = true;
        this.#changes.emit("change");
        resolve({ status, signal });
      });
    });
    folder.defer(async () => {
      await this.close();
      assert.deepEqual(this.#faults, [], "mm sent frames that break the protocol");
    });
  }

  /** Writes text or bytes as they are: add the newline yourself. */
  write(data) {
    for (const line of String(data).split("\n")) this.#checker.sent(parseFrame(line));
    this.child.stdin.write(data);
  }

  send(frame) {
    this.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`);
  }

  notify(method, params) {
    this.send({ method, params });
  }

  /** Resolves to the result, or rejects with an error that has the response's `code`, `data` and `kind`. */
  async request(method, params) {
    return resultOf(await this.#exchange(method, params));
  }

  /** Answers `mm`'s requests with what `handler(params, frame)` returns, or with the error that it throws. */
  handle(method, handler) {
    this.#handlers.set(method, handler);
    return this;
  }

  /** Resolves to the first frame, past or future, that has this method or satisfies this predicate. */
  waitFor(wanted, { from = 0 } = {}) {
    const matches = typeof wanted === "string" ? (frame) => frame.method === wanted : wanted;
    return new Promise((resolve, reject) => {
      const settle = (how, value) => {
        clearTimeout(timer);
        this.#changes.off("change", look);
        how(value);
      };
      const fail = (why) => settle(reject, new Error(`${why} ${wanted}\nstderr: ${this.stderr}`));
      const look = () => {
        for (; from < this.frames.length; from++) {
          if (matches(this.frames[from])) return settle(resolve, this.frames[from]);
        }
        if (this.#ended) fail("mm exited before it sent");
      };
      const timer = setTimeout(() => fail("gave up waiting for"), this.#patience);
      this.#changes.on("change", look);
      look();
    });
  }

  /** Opens a session in the scratch folder, and resolves to its id. */
  async newSession(params) {
    return (await this.request("session/new", { cwd: this.folder.dir, mcpServers: [], ...params })).sessionId;
  }

  /**
   * Runs a turn on text or content blocks, in a new session unless `sessionId` is given, in which case the
   * prompt is written before this returns. Resolves to the response plus `sessionId`, `updates`, `text`,
   * `thoughts` and `toolCalls`: each call merged with its updates, with its result's text in `output`.
   */
  async prompt(input, { sessionId, ...params } = {}) {
    sessionId ??= await this.newSession();
    const prompt = typeof input === "string" ? [{ type: "text", text: input }] : input;
    const from = this.frames.length;
    const response = await this.#exchange("session/prompt", { sessionId, prompt, ...params });
    const updates = this.frames
      .slice(from, this.frames.indexOf(response, from))
      .filter((frame) => frame.method === "session/update" && frame.params.sessionId === sessionId)
      .map((frame) => frame.params.update);
    return { ...resultOf(response), sessionId, updates, ...summarize(updates) };
  }

  /** Ends `mm`'s input, and resolves to `{status, signal}`. An `mm` that stays is killed, which fails. */
  async close() {
    this.child.stdin.end();
    this.child.stdout.resume();
    const timer = setTimeout(() => {
      this.#faults.push("mm did not exit at the end of its input");
      this.child.kill("SIGKILL");
    }, this.#patience);
    return this.exited.finally(() => clearTimeout(timer));
  }

  #exchange(method, params) {
    const id = this.#nextId++;
    this.send({ id, method, params });
    const isResponse = (frame) => frame.id === id && !("method" in frame);
    isResponse.toString = () => `the response to ${method}`;
    return this.waitFor(isResponse, { from: this.frames.length });
  }

  #receive(line) {
    const frame = parseFrame(line);
    const fault = this.#checker.faultIn(frame);
    if (fault) this.#faults.push(`${fault}: ${line.slice(0, 500)}`);
    if (!frame) return;
    this.frames.push(frame);
    if ("method" in frame && "id" in frame) this.#answer(frame);
    this.#changes.emit("change");
  }

  async #answer(frame) {
    const { id, method, params } = frame;
    const handler = this.#handlers.get(method);
    if (!handler)
      return this.send({ id, error: { code: -32601, message: `the test does not handle ${method}` } });
    try {
      this.send({ id, result: (await handler(params, frame)) ?? {} });
    } catch (error) {
      if (error instanceof assert.AssertionError) this.#faults.push(error.message);
      this.send({
        id,
        error: { code: Number.isInteger(error.code) ? error.code : -32603, message: error.message },
      });
    }
  }
}

function resultOf({ result, error }) {
  if (error) throw Object.assign(new Error(error.message), error, { kind: error.data?.mm?.kind });
  return result;
}

function summarize(updates) {
  const joined = (kind) =>
    updates
      .filter((update) => update.sessionUpdate === kind)
      .map((update) => update.content.text)
      .join("");
  const calls = new Map();
  for (const { sessionUpdate, ...fields } of updates) {
    if (!sessionUpdate.startsWith("tool_call")) continue;
    const call = { ...calls.get(fields.toolCallId), ...fields };
    call.output = (call.content ?? []).map((item) => item.content?.text ?? "").join("");
    calls.set(call.toolCallId, call);
  }
  return {
    text: joined("agent_message_chunk"),
    thoughts: joined("agent_thought_chunk"),
    toolCalls: [...calls.values()],
  };
}
