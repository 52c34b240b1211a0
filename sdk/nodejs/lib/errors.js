import { inspect } from "node:util";
import { encode } from "./json.js";

/** @import { ErrorKind, Reply, Usage } from "../minime.js" */

export class MiniMeError extends Error {
  /** @type {Usage | undefined} */
  usage;

  /**
   * @param {ErrorKind} kind
   * @param {string} message
   * @param {ErrorOptions} [options]
   */
  constructor(kind, message, options) {
    super(message, options);
    this.name = new.target.name;
    this.kind = kind;
  }
}

export class StartError extends MiniMeError {
  /**
   * @param {string} message
   * @param {ErrorOptions} [options]
   */
  constructor(message, options) {
    super("start", message, options);
  }
}

export class ConfigError extends MiniMeError {
  /** @param {string} message */
  constructor(message) {
    super("config", message);
  }
}

export class ExitedError extends MiniMeError {
  /**
   * @param {string} message
   * @param {{ status?: number, signal?: string, stderr?: string }} [details]
   */
  constructor(message, { status, signal, stderr = "" } = {}) {
    super("exited", stderr.trim() ? `${message}; its stderr ends:\n${stderr.trim()}` : message);
    this.status = status;
    this.signal = signal;
    this.stderr = stderr;
  }
}

export class ModelError extends MiniMeError {
  /**
   * @param {string} message
   * @param {string} reason
   * @param {number} [status]
   */
  constructor(message, reason, status) {
    super("model", message);
    this.reason = reason;
    this.status = status;
  }
}

export class ProtocolError extends MiniMeError {
  /**
   * @param {string} message
   * @param {number} [code]
   */
  constructor(message, code) {
    super("protocol", message);
    this.code = code;
  }
}

export class OutputError extends MiniMeError {
  /**
   * @param {string} message
   * @param {Reply<unknown>} [reply]
   */
  constructor(message, reply) {
    super("output", message);
    this.reply = reply;
    this.usage = reply?.usage;
  }
}

/** @typedef {{ code?: number, message?: string, data?: any }} WireError */

/**
 * The typed form of a JSON-RPC error.
 * @param {WireError} error
 */
export function fromWire(error) {
  return Object.assign(ofItsKind(error), { usage: error.data?.mm?.usage });
}

/** @param {WireError} error */
function ofItsKind({ code, message = "the agent answered with an error", data }) {
  const { kind, cause, status } = data?.mm ?? {};
  if (kind === "config") return new ConfigError(message);
  if (kind === "model") return new ModelError(message, cause, status ?? undefined);
  if (kind === "output") return new OutputError(message);
  if (typeof kind === "string") return new MiniMeError(kind, message);
  // Other agents tend to keep the cause in `data`, behind a message such as "Internal error".
  return new ProtocolError(data == null ? message : `${message}: ${encode(data)}`, code);
}

/**
 * Libraries throw plain objects too, and a refused connection is an AggregateError with no message of its own.
 * @param {any} thrown
 * @returns {string}
 */
export function messageOf(thrown) {
  if (typeof thrown?.message === "string" && thrown.message) return thrown.message;
  if (thrown instanceof AggregateError) return thrown.errors.map(messageOf).join("; ");
  return typeof thrown === "object" && !(thrown instanceof Error) ? inspect(thrown) : String(thrown);
}

/** @param {string} message */
export function warn(message) {
  process.emitWarning(message, "MiniMeWarning");
}
