// The agents under measurement, and a bare ACP client for them. It reads /proc, so it needs Linux.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { lineSplitter } from "../tests/support/frames.js";
import { gooseEnv } from "../tests/support/goose.js";

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export async function times(count, work) {
  const results = [];
  while (results.length < count) results.push(await work(results.length));
  return results;
}

export async function timed(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Starts the model, and describes `mm` and goose on it: default settings, a shell tool, sessions saved. */
export async function setUp() {
  const dir = mkdtempSync(join(tmpdir(), "mm-bench-"));
  process.on("exit", () => rmSync(dir, { recursive: true, force: true }));
  const model = spawn(process.execPath, [fileURLToPath(new URL("model.js", import.meta.url))]);
  const origin = `http://127.0.0.1:${parseInt(await once(model.stdout, "data"))}`;
  const file = join(dir, "agent.yaml");
  writeFileSync(file, `model: {name: x, base_url: "${origin}/v1"}\ntools: [shell]\n`);
  const env = { PATH: process.env.PATH, HOME: dir };
  return {
    file,
    origin,
    mm: { command: [process.env.MM_BIN, "-acp", "-config", file], env, dir },
    goose: { command: [process.env.GOOSE_BIN, "acp"], env: { ...env, ...gooseEnv(origin, "x") }, dir },
    stop: () => model.stdin.end(),
  };
}

export class Running {
  #pending = new Map();
  #listeners = new Map();
  #lastId = 0;

  constructor({ command: [program, ...args], env, dir }) {
    this.dir = dir;
    this.child = spawn(program, args, { cwd: dir, env, stdio: ["pipe", "pipe", "inherit"] });
    this.child.stdout.on(
      "data",
      lineSplitter((line) => this.#receive(JSON.parse(line))),
    );
    this.ready = this.request("initialize", { protocolVersion: 1, clientCapabilities: {} });
  }

  /** Runs `work` on a fresh process. */
  static async with(subject, work) {
    const agent = new Running(subject);
    await agent.ready;
    const result = await work(agent);
    agent.child.stdin.end();
    await once(agent.child, "close");
    return result;
  }

  send(frame) {
    this.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...frame })}\n`);
  }

  request(method, params) {
    this.send({ id: ++this.#lastId, method, params });
    return new Promise((resolve, reject) => this.#pending.set(this.#lastId, { resolve, reject }));
  }

  async session() {
    return (await this.request("session/new", { cwd: this.dir, mcpServers: [] })).sessionId;
  }

  /** Resolves to the stop reason, and fails unless exactly `words` words came. */
  async prompt(sessionId, kind = "one", { words = 1, onText } = {}) {
    let length = 0;
    this.#listeners.set(sessionId, (text) => {
      if (length === 0) onText?.();
      length += text.length;
    });
    const { stopReason } = await this.request("session/prompt", {
      sessionId,
      prompt: [{ type: "text", text: `bench:${kind}` }],
    });
    this.#listeners.delete(sessionId);
    if (length !== words * "word ".length)
      throw new Error(`${kind} gave ${length} characters, then ${stopReason}`);
    return stopReason;
  }

  /** `VmRSS` is the resident memory now, and `VmHWM` its peak. */
  megabytes(field = "VmRSS") {
    const status = readFileSync(`/proc/${this.child.pid}/status`, "utf8");
    return (parseInt(status.split(`${field}:`)[1]) * 1024) / 1e6;
  }

  descriptors() {
    return readdirSync(`/proc/${this.child.pid}/fd`).length;
  }

  /** The processor time of all its threads, in microseconds. */
  cpu() {
    const tasks = `/proc/${this.child.pid}/task`;
    const each = readdirSync(tasks).map((task) =>
      parseInt(readFileSync(`${tasks}/${task}/schedstat`, "utf8")),
    );
    return each.reduce((sum, nanoseconds) => sum + nanoseconds) / 1000;
  }

  #receive({ id, method, params, result, error }) {
    if (params?.update?.sessionUpdate === "agent_message_chunk") {
      this.#listeners.get(params.sessionId)?.(params.update.content.text);
    } else if (method === undefined) {
      const { resolve, reject } = this.#pending.get(id);
      this.#pending.delete(id);
      if (error) reject(new Error(error.message));
      else resolve(result);
    }
  }
}
