// One conversation: its queue of turns, and the callbacks that the agent makes for it.
import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import { unlessAborted } from "./abort.js";
import { ExitedError, MiniMeError } from "./errors.js";
import { CANCELLED, decide, toOutcome } from "./permission.js";
import { toBlocks } from "./prompt.js";
import { Transcript } from "./transcript.js";
import { Turn } from "./turn.js";

/** @import * as api from "../minime.js" */
/** @import { Connection, Route, Update } from "./connection.js" */
/** @import { Callbacks } from "./definition.js" */
/** @import { Schedule } from "./turn.js" */

/**
 * @typedef {object} Setup
 * @property {Callbacks} callbacks The agent's and the session's own.
 * @property {api.PermissionHandler} onPermission
 * @property {api.Message[]} history
 * @property {Update[]} updates Those that came while it was being opened.
 * @property {() => void} onClose
 */

/** Updates that come between turns wait for the next. Past this many, the oldest are dropped. */
const IDLE_UPDATES = 1000;

/**
 * The callbacks that the running code is inside of. While one is `waiting`, so is its session's turn.
 * @type {AsyncLocalStorage<{ session: Session, waiting: boolean }[]>}
 */
const callers = new AsyncLocalStorage();

export class Session {
  #connection;
  #setup;
  /** Where callbacks run between turns. The reader's context is that of whoever started the agent. */
  #context = new AsyncResource("MiniMeSession");
  /** @type {Set<Turn>} */
  #turns = new Set();
  /** @type {Turn | undefined} */
  #running;
  /**
   * Resolves when all turns so far have ended. Updates don't name their prompt, so only one is sent at a time.
   * @type {Promise<unknown>}
   */
  #idle = Promise.resolve();
  /** @type {Promise<void> | undefined} */
  #closing;

  /**
   * @param {Connection} connection
   * @param {string} id
   * @param {Setup} setup
   */
  constructor(connection, id, setup) {
    this.#connection = connection;
    this.id = id;
    this.#setup = setup;
  }

  /** @type {Route} */
  route = {
    update: (update, size) => {
      if (this.#running) this.#running.receive(update, size);
      else if (this.#setup.updates.push(update) > IDLE_UPDATES) this.#setup.updates.shift();
    },
    permission: (params, signal) => this.#askPermission(params, signal),
    callback: async (params, signal) => {
      const callback = this.#setup.callbacks.get(params.function);
      if (!callback) throw new Error(`the client has no function ${params.function}`);
      return this.#callBack(() => callback(params, { sessionId: this.id, signal }));
    },
  };

  /**
   * What the program holds.
   * @returns {api.Session}
   */
  handle() {
    /** @type {(prompt: api.Prompt, options?: api.RunOptions) => Turn} */
    const begin = (prompt, options = {}) => new Turn(this.#connection, prompt, options, this.schedule);
    return {
      id: this.id,
      history: this.#setup.history,
      run: (prompt, options) => begin(prompt, options).complete(),
      stream: (prompt, options) => begin(prompt, options).handle(),
      steer: (prompt) => this.#steer(prompt),
      cancel: () => this.#cancel(),
      close: () => this.close(),
      [Symbol.asyncDispose]: () => this.close(),
    };
  }

  /** @type {Schedule} */
  schedule = async (turn, exchange) => {
    this.#checkOpen();
    if (callers.getStore()?.some(({ session, waiting }) => session === this && waiting)) {
      throw new MiniMeError("reentrant", "a callback cannot prompt its own session, which is waiting for it");
    }
    const earlier = this.#turns.size > 0 ? this.#idle : undefined;
    const response = this.#take(turn, exchange, earlier);
    this.#idle = Promise.allSettled([earlier, response]).then(() => {});
    return response;
  };

  close() {
    return (this.#closing ??= this.#close());
  }

  /**
   * @param {Turn} turn
   * @param {(sessionId: string) => Promise<any>} exchange
   * @param {Promise<unknown> | undefined} earlier
   */
  async #take(turn, exchange, earlier) {
    this.#turns.add(turn);
    try {
      if (earlier) await unlessAborted(earlier, turn.signal);
      if (turn.signal.aborted) return undefined;
      this.#running = turn;
      for (const update of this.#setup.updates.splice(0)) turn.receive(update, 0);
      return await exchange(this.id);
    } finally {
      if (this.#running === turn) this.#running = undefined;
      this.#turns.delete(turn);
    }
  }

  /** @param {api.Prompt} prompt */
  async #steer(prompt) {
    this.#checkOpen();
    this.#connection.require("steering");
    const response = await this.#connection.request("_session/steering", {
      sessionId: this.id,
      prompt: toBlocks(prompt, this.#connection),
      _meta: { steering: { idleBehavior: "promptRequired" } },
    });
    return response?.outcome === "injected";
  }

  #cancel() {
    for (const turn of this.#turns) turn.cancel();
  }

  async #close() {
    this.#cancel();
    try {
      if (this.#connection.offers("closing sessions")) {
        await this.#connection.request("session/close", { sessionId: this.id });
      }
      await this.#idle;
    } catch (error) {
      const agentIsGone =
        error instanceof ExitedError || (error instanceof MiniMeError && error.kind === "closed");
      if (!agentIsGone) throw error;
    } finally {
      this.#connection.forget(this.id);
      this.#setup.onClose();
    }
  }

  #checkOpen() {
    if (this.#closing) throw new MiniMeError("closed", `session ${this.id} is closed`);
  }

  /** @type {Route["permission"]} */
  async #askPermission({ toolCall, options }, withdrawn) {
    const turn = this.#running;
    const transcript = turn?.transcript ?? new Transcript();
    const call = transcript.updateCall(toolCall);
    if (turn?.signal.aborted) return CANCELLED;

    const question = new AbortController();
    const context = { sessionId: this.id, signal: question.signal };
    const asked = this.#callBack(() => decide(this.#setup.onPermission, call, context));
    const decision = await unlessAborted(asked, withdrawn, ...(turn ? [turn.signal] : []));
    if (decision === undefined) {
      question.abort();
      return CANCELLED;
    }
    if (decision !== true && decision !== "always") transcript.refuse(call);
    return toOutcome(decision, options);
  }

  /**
   * Runs the program's code off the reader, in the context of whoever began the turn, or else the session.
   * @template T
   * @param {() => Promise<T>} callback
   */
  async #callBack(callback) {
    const caller = { session: this, waiting: true };
    const enter = async () => {
      await null;
      return callers.run([...(callers.getStore() ?? []), caller], callback);
    };
    try {
      return await (this.#running?.context ?? this.#context).runInAsyncScope(enter);
    } finally {
      caller.waiting = false;
    }
  }
}
