/** @import { ErrorKind, Reply } from "../minime.js" */

export class MiniMeError extends Error {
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
  }
}

/**
 * The typed form of a JSON-RPC error.
 * @param {{ code?: number, message?: string, data?: any }} error
 */
export function fromWire({ code, message = "the agent answered with an error", data }) {
  const { kind, cause, status } = data?.mm ?? {};
  if (kind === "config") return new ConfigError(message);
  if (kind === "model") return new ModelError(message, cause, status ?? undefined);
  if (kind === "output") return new OutputError(message);
  if (typeof kind === "string") return new MiniMeError(kind, message);
  // Other agents tend to keep the cause in `data`, behind a message such as "Internal error".
  return new ProtocolError(data == null ? message : `${message}: ${JSON.stringify(data)}`, code);
}

/** @param {unknown} thrown */
export function messageOf(thrown) {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** @param {string} message */
export function warn(message) {
  process.emitWarning(message, "MiniMeWarning");
}
