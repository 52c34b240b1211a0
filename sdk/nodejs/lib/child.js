// The transport to a child process: one message a line on its stdin and stdout.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { ExitedError, messageOf, ProtocolError, StartError, warn } from "./errors.js";
import { packagedMm } from "./packaged.js";
import { MESSAGE_LIMIT } from "./rpc.js";

/** @import { ChildProcessWithoutNullStreams } from "node:child_process" */
/** @import { Socket } from "node:net" */
/** @import { SpawnOptions } from "../minime.js" */
/** @import { Transport } from "./rpc.js" */

const STDERR_TAIL = 8192;
const TERMINATE_AFTER_MS = 5000;
const KILL_AFTER_MS = 7000;
/** How long to read on after the exit, when a grandchild holds the pipes open. */
const DRAIN_MS = 500;

/** The `mm` to run when the program names none. */
export function findMm() {
  return process.env.MM_BIN || (packagedMm() ?? "mm");
}

/**
 * @param {readonly string[]} command
 * @param {Pick<SpawnOptions, "processEnv" | "onStderr">} options
 * @returns {Promise<Transport>}
 */
export async function spawnChild([program, ...args], { processEnv, onStderr }) {
  try {
    // In a process group of its own, the agent outlives a Ctrl-C that the program handles.
    const child = spawn(program, args, { env: processEnv, detached: process.platform !== "win32" });
    await once(child, "spawn");
    return new ChildTransport(child, onStderr);
  } catch (cause) {
    const missing = /** @type {NodeJS.ErrnoException} */ (cause).code === "ENOENT";
    const hint = program === "mm" ? " on PATH; install it, or set MM_BIN" : "";
    throw new StartError(`cannot start ${program}: ${missing ? `not found${hint}` : messageOf(cause)}`, {
      cause,
    });
  }
}

/** @implements {Transport} */
class ChildTransport {
  #child;
  #exit;
  #exited = false;
  #stderr = "";
  /** @type {Promise<void> | undefined} */
  #closing;

  /**
   * @param {ChildProcessWithoutNullStreams} child
   * @param {SpawnOptions["onStderr"]} onStderr
   */
  constructor(child, onStderr) {
    this.#child = child;
    this.#exit = this.#awaitExit();
    child.stderr.setEncoding("utf8").on("data", (text) => {
      this.#stderr = (this.#stderr + text).slice(-STDERR_TAIL);
      try {
        onStderr?.(text);
      } catch (error) {
        warn(`onStderr failed: ${messageOf(error)}`);
      }
    });
    // With either pipe gone the agent is of no use, and its exit says more than EPIPE does.
    child.stdin.on("error", () => this.close());
    child.stdout.on("end", () => this.close());
  }

  /** @type {Transport["listen"]} */
  listen(onMessage, onEnd) {
    const lines = new LineSplitter();
    this.#child.stdout.on("data", (chunk) => {
      for (const line of lines.split(chunk)) onMessage(line);
      if (lines.unfinished <= MESSAGE_LIMIT) return;
      onEnd(new ProtocolError("the agent sent a message over the limit of 64 MiB"));
      this.#child.stdout.destroy();
      void this.close();
    });
    void this.#exit.then(onEnd);
  }

  /** @param {string} text */
  send(text) {
    if (this.#child.stdin.writable) this.#child.stdin.write(`${text}\n`);
  }

  /** @param {boolean} paused */
  setPaused(paused) {
    if (paused && !this.#exited && !this.#closing) this.#child.stdout.pause();
    else this.#child.stdout.resume();
  }

  /** @param {boolean} busy */
  setBusy(busy) {
    const { stdin, stdout, stderr } = this.#child;
    for (const handle of [this.#child, .../** @type {Socket[]} */ ([stdin, stdout, stderr])]) {
      if (busy) handle.ref();
      else handle.unref();
    }
  }

  close() {
    return (this.#closing ??= this.#shutDown());
  }

  async #shutDown() {
    this.#child.stdin.end();
    this.setPaused(false);
    const timers = [
      setTimeout(() => this.#signalGroup("SIGTERM"), TERMINATE_AFTER_MS),
      setTimeout(() => this.#signalGroup("SIGKILL"), KILL_AFTER_MS),
      setTimeout(() => {}, 2 * KILL_AFTER_MS), // Keeps Node.js alive until the exit is seen.
    ];
    await this.#exit;
    timers.forEach(clearTimeout);
  }

  /** @param {NodeJS.Signals} signal */
  #signalGroup(signal) {
    if (this.#exited) return;
    try {
      process.kill(-Number(this.#child.pid), signal);
    } catch {
      this.#child.kill(signal); // Windows has no process groups.
    }
  }

  async #awaitExit() {
    const child = this.#child;
    const pipesClosed = new Promise((resolve) => child.on("close", resolve));
    await new Promise((resolve) => child.on("exit", resolve));
    this.#exited = true;
    this.setPaused(false);
    this.setBusy(true);
    await Promise.race([pipesClosed, sleep(DRAIN_MS, null, { ref: false }).then(() => setImmediate())]);
    for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();

    const [status, signal] = [child.exitCode ?? undefined, child.signalCode ?? undefined];
    const how = signal ? `was ended by ${signal}` : `exited with status ${status}`;
    return new ExitedError(`the agent ${how}`, { status, signal, stderr: this.#stderr });
  }
}

/** Splits on the newline byte and decodes afterwards; `readline` would also split at U+2028. */
class LineSplitter {
  /** @type {Buffer[]} */
  #parts = [];
  /** Bytes since the last newline. */
  unfinished = 0;

  /** @param {Buffer} chunk */
  split(chunk) {
    const end = chunk.lastIndexOf(0x0a);
    if (end === -1) {
      this.#parts.push(chunk);
      this.unfinished += chunk.length;
      return [];
    }
    const complete = Buffer.concat([...this.#parts, chunk.subarray(0, end)]);
    this.#parts = [chunk.subarray(end + 1)];
    this.unfinished = chunk.length - end - 1;
    return complete.toString().split("\n");
  }
}
