// An agent: the three ways to reach one, and its sessions.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { unlessAborted } from "./abort.js";
import { findMm, spawnChild } from "./child.js";
import { Connection } from "./connection.js";
import { encodeDefinition } from "./definition.js";
import { messageOf, MiniMeError, ProtocolError, StartError, warn } from "./errors.js";
import { refuseAndWarnOnce } from "./permission.js";
import { Session } from "./session.js";
import { historyOf } from "./transcript.js";
import { Turn } from "./turn.js";
import { openWebSocket } from "./websocket.js";

/** @import * as api from "../minime.js" */
/** @import { Callbacks } from "./definition.js" */
/** @import { Transport } from "./rpc.js" */

/**
 * What a session gets unless it says otherwise.
 * @typedef {object} Defaults
 * @property {string} cwd
 * @property {(path: string) => string} locate Makes a folder absolute, if it is on this machine.
 * @property {Callbacks} callbacks
 * @property {api.PermissionHandler} [onPermission]
 */

/** How long `close` waits for turns to stop and for `session_end` hooks. */
const CLOSE_SESSIONS_MS = 5000;

export class Agent {
  #connection;
  #defaults;
  #refuse = refuseAndWarnOnce();
  /** @type {Set<Session>} */
  #sessions = new Set();
  /**
   * The turns of `run` and `stream`, which may have no session yet.
   * @type {Set<Turn>}
   */
  #turns = new Set();
  /** @type {Promise<void> | undefined} */
  #closing;

  /**
   * @param {Connection} connection
   * @param {Defaults} defaults
   */
  constructor(connection, defaults) {
    this.#connection = connection;
    this.#defaults = defaults;
  }

  /**
   * @param {string | URL | api.StartOptions} [source]
   * @param {api.StartOptions} [options]
   */
  static async start(source, options) {
    const file = source instanceof URL ? fileURLToPath(source) : source;
    const { mm = findMm(), ...rest } = typeof file === "string" ? { ...options } : { ...file, ...options };
    return Agent.spawn([mm, "-acp", ...(typeof file === "string" ? ["-config", file] : [])], rest);
  }

  /**
   * @param {readonly string[]} command
   * @param {api.SpawnOptions} [options]
   */
  static async spawn(command, { processEnv, onStderr, cwd = ".", ...options } = {}) {
    if (!Array.isArray(command)) throw new TypeError('a command is an array, such as ["goose", "acp"]');
    if (!isFolder(cwd)) throw new StartError(`cwd ${resolve(cwd)} is not a folder`);
    const open = () => spawnChild(command, { processEnv, onStderr });
    return Agent.#over(open, { cwd: resolve(cwd), locate: resolve }, options);
  }

  /**
   * @param {string | URL} url
   * @param {api.ConnectOptions} [options]
   */
  static async connect(url, { token, ca, cwd = "/", ...options } = {}) {
    const open = () => openWebSocket(url, { token, ca, signal: options.signal });
    return Agent.#over(open, { cwd, locate: (path) => path }, options);
  }

  /**
   * @param {() => Promise<Transport>} openTransport
   * @param {Pick<Defaults, "cwd" | "locate">} folders
   * @param {api.AgentOptions} options
   */
  static async #over(openTransport, folders, { onPermission, signal, ...definition }) {
    const callbacks = new Map();
    const encoded = encodeDefinition(definition, callbacks);
    const connection = new Connection(await openTransport());
    try {
      await unlessAborted(connection.initialize(encoded), ...(signal ? [signal] : []));
      if (signal?.aborted) throw new StartError("the start was aborted", { cause: signal.reason });
      return new Agent(connection, { ...folders, callbacks, onPermission });
    } catch (error) {
      await connection.close();
      throw error;
    }
  }

  /** @type {api.Agent["run"]} */
  run(prompt, options = {}) {
    return this.#turnOfItsOwn(prompt, options).complete();
  }

  /** @type {api.Agent["stream"]} */
  stream(prompt, options = {}) {
    return this.#turnOfItsOwn(prompt, options).handle();
  }

  /** @type {api.Agent["newSession"]} */
  async newSession(options = {}) {
    return (await this.#open("session/new", options, {})).handle();
  }

  /** @type {api.Agent["resumeSession"]} */
  async resumeSession(sessionId, options = {}) {
    this.#connection.require("resuming sessions");
    return (await this.#open("session/resume", options, { sessionId })).handle();
  }

  /** @type {api.Agent["loadSession"]} */
  async loadSession(sessionId, options = {}) {
    this.#connection.require("loading sessions");
    return (await this.#open("session/load", options, { sessionId })).handle();
  }

  /** @type {api.Agent["listSessions"]} */
  async listSessions({ cwd } = {}) {
    this.#connection.require("listing sessions");
    const filter = { cwd: cwd && this.#defaults.locate(cwd) };
    const sessions = [];
    let cursor;
    do {
      const page = await this.#connection.request("session/list", { ...filter, cursor });
      if (!Array.isArray(page?.sessions))
        throw new ProtocolError("the agent answered session/list with no list");
      sessions.push(...page.sessions);
      cursor = page.nextCursor;
    } while (cursor);
    return sessions.map(({ sessionId, cwd, title, updatedAt }) => ({
      id: sessionId,
      cwd,
      title: title ?? undefined,
      updatedAt: updatedAt ? new Date(updatedAt) : undefined,
    }));
  }

  /** @type {api.Agent["deleteSession"]} */
  async deleteSession(sessionId) {
    this.#connection.require("deleting sessions");
    await [...this.#sessions].find((session) => session.id === sessionId)?.close();
    await this.#connection.request("session/delete", { sessionId });
  }

  close() {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }

  async #close() {
    for (const turn of this.#turns) turn.cancel();
    const closed = Promise.allSettled([...this.#sessions].map((session) => session.close()));
    await unlessAborted(closed, AbortSignal.timeout(CLOSE_SESSIONS_MS));
    await this.#connection.close();
  }

  /**
   * A turn in a session that lasts only as long as it does.
   * @param {api.Prompt} prompt
   * @param {api.RunOptions} options
   */
  #turnOfItsOwn(prompt, options) {
    return new Turn(this.#connection, prompt, options, async (turn, exchange) => {
      const opening = this.#open("session/new", {}, { save: false });
      this.#turns.add(turn);
      try {
        const session = await unlessAborted(opening, turn.signal);
        return await session?.schedule(turn, exchange);
      } finally {
        this.#turns.delete(turn);
        // The reply need not wait for this. If the opening failed, the turn has said so.
        opening
          .then(
            (session) => session.close(),
            () => {},
          )
          .catch((error) => warn(`a session could not be closed: ${messageOf(error)}`));
      }
    });
  }

  /**
   * @param {"session/new" | "session/resume" | "session/load"} method
   * @param {api.SessionOptions} options
   * @param {{ sessionId?: string, save?: boolean }} which
   */
  async #open(method, { cwd, onPermission = this.#defaults.onPermission, system, ...additions }, which) {
    if (this.#closing) throw new MiniMeError("closed", "the agent is closed");
    const callbacks = new Map(this.#defaults.callbacks);
    const agent = encodeDefinition(additions, callbacks);
    if (agent) this.#connection.require("definitions, functions or hooks from code");
    if (system) this.#connection.require("a system prompt from the client");

    const params = {
      sessionId: which.sessionId,
      cwd: cwd === undefined ? this.#defaults.cwd : this.#defaults.locate(cwd),
      mcpServers: [],
      systemPrompt: system ? { mode: "append", content: [{ type: "text", text: system }] } : undefined,
      _meta: { mm: { agent, save: which.save, allowFunctions: onPermission ? undefined : true } },
    };
    return this.#connection.open(method, params, (id, updates) => {
      /** @type {Session} */
      const session = new Session(this.#connection, id, {
        callbacks,
        onPermission: onPermission ?? this.#refuse,
        history: method === "session/load" ? historyOf(updates.splice(0)) : [],
        updates,
        onClose: () => this.#sessions.delete(session),
      });
      this.#sessions.add(session);
      return session;
    });
  }
}

/** @param {string} path */
function isFolder(path) {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}
