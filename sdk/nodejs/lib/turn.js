// One prompt, from the call to its reply.
import { AsyncResource } from "node:async_hooks";
import { onAbort } from "./abort.js";
import { Backlog } from "./backlog.js";
import { messageOf, MiniMeError, OutputError, ProtocolError } from "./errors.js";
import { toBlocks } from "./prompt.js";
import { parse, toJsonSchema } from "./schema.js";
import { Transcript } from "./transcript.js";

/** @import * as api from "../minime.js" */
/** @import { Connection, Update } from "./connection.js" */

/**
 * Waits until a session is free, and lends it to a turn for the length of `exchange`. Resolves to undefined if
 * the turn is cancelled first.
 * @typedef {(turn: Turn, exchange: (sessionId: string) => Promise<any>) => Promise<any>} Schedule
 */

/** With this much unread, a consumer has fallen behind. */
const STALL_AT = 2 ** 20;
const UNREAD_LIMIT = 64 * 2 ** 20;
/** `setTimeout` takes anything longer for 1 ms. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Turn {
  transcript = new Transcript();
  /** The caller's asynchronous context, in which this turn's callbacks run. */
  context = new AsyncResource("MiniMeTurn");

  #connection;
  #backlog = new Backlog();
  #cancellation = new AbortController();
  #result;
  #resultWanted = false;
  #iterated = false;
  #left = false;
  /** @type {"awaited" | "stalled" | "done" | undefined} */
  #state;
  /**
   * Set while the prompt is with the agent.
   * @type {string | undefined}
   */
  #sessionId;
  /** @type {MiniMeError | undefined} */
  #overflow;

  /**
   * @param {Connection} connection
   * @param {api.Prompt} prompt
   * @param {api.RunOptions} options
   * @param {Schedule} schedule
   */
  constructor(connection, prompt, options, schedule) {
    this.#connection = connection;
    this.#result = this.#run(prompt, options, schedule);
    this.#result.catch(() => {}); // Whoever iterates, or asks for the result, hears of it.
  }

  /** Aborts when the turn is cancelled. */
  get signal() {
    return this.#cancellation.signal;
  }

  /** The reply, for a caller who wants no events. */
  complete() {
    this.#backlog.discard();
    return this.#result;
  }

  /**
   * What a caller who streams holds.
   * @returns {api.Turn<any>}
   */
  handle() {
    const turn = this;
    return {
      get result() {
        turn.#resultWanted = true;
        turn.#report();
        return turn.#result;
      },
      cancel: () => this.cancel(),
      [Symbol.asyncIterator]: () => this.#iterator(),
    };
  }

  cancel() {
    if (this.signal.aborted || this.#state === "done") return;
    if (this.#sessionId !== undefined) this.#connection.cancel(this.#sessionId);
    this.#cancellation.abort();
    this.#report();
  }

  /**
   * @param {Update} update
   * @param {number} size
   */
  receive(update, size) {
    if (this.#overflow) return;
    this.#backlog.push(this.transcript.add(update), size);
    if (this.#backlog.size > UNREAD_LIMIT) {
      this.#overflow = new MiniMeError(
        "overflow",
        "the turn was cancelled: 64 MiB of its events were unread",
      );
      this.#backlog.discard();
      this.cancel();
    }
    this.#report();
  }

  /**
   * Not a generator, whose `return` would wait for the next event: a web stream that is closed must cancel now.
   * @returns {AsyncIterableIterator<api.TurnEvent>}
   */
  #iterator() {
    if (this.#iterated) throw new TypeError("a turn can be iterated only once");
    this.#iterated = true;
    const events = this.#events();
    return {
      next: () => events.next(),
      return: () => {
        this.#left = true;
        this.#backlog.discard();
        this.cancel();
        return events.return();
      },
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  async *#events() {
    for (let event; (event = await this.#backlog.take());) {
      this.#report();
      yield event;
    }
    if (!this.#left) await this.#result;
  }

  /** Tells the connection whether anyone is waiting for this turn's next frame. */
  #report() {
    if (this.#state === "done") return;
    const behind = this.#backlog.size > (this.#state === "stalled" ? STALL_AT / 2 : STALL_AT);
    const state = behind && !this.#resultWanted && !this.signal.aborted ? "stalled" : "awaited";
    if (state !== this.#state) this.#connection.track(this, (this.#state = state));
  }

  /**
   * @param {api.Prompt} prompt
   * @param {api.RunOptions} options
   * @param {Schedule} schedule
   * @returns {Promise<api.Reply<any>>}
   */
  async #run(prompt, options, schedule) {
    let timer, stopListening;
    try {
      const { output, signal, timeoutMs, traceparent } = checked(options);
      this.#report();
      if (timeoutMs <= LONGEST_TIMER_MS) timer = setTimeout(() => this.cancel(), timeoutMs);
      if (signal) stopListening = onAbort(signal, () => this.cancel());

      if (output) this.#connection.require("typed answers");
      const mm = output && { output: toJsonSchema(output) };
      const _meta = mm || traceparent ? { mm, traceparent } : undefined;
      const params = { prompt: toBlocks(prompt, this.#connection), _meta };
      const response = await schedule(this, (sessionId) => this.#exchange(sessionId, params));
      const reply = this.transcript.reply(response ?? { stopReason: "cancelled" });
      if (this.#overflow) throw Object.assign(this.#overflow, { usage: reply.usage });
      return output ? await withOutput(reply, output) : reply;
    } finally {
      clearTimeout(timer);
      stopListening?.();
      this.#backlog.end();
      this.#connection.track(this, (this.#state = "done"));
    }
  }

  /**
   * @param {string} sessionId
   * @param {object} params
   */
  async #exchange(sessionId, params) {
    this.#sessionId = sessionId;
    try {
      const response = await this.#connection.prompt({ sessionId, ...params });
      if (typeof response?.stopReason === "string") return response;
      throw new ProtocolError("the agent answered a prompt with no stopReason");
    } finally {
      this.#sessionId = undefined;
    }
  }
}

/**
 * An option that was ignored, such as `onPermission` or `timeout`, would leave the turn without its guard.
 * @param {api.RunOptions} options
 */
function checked({ output, signal, timeoutMs, traceparent, ...others }) {
  const [stray] = Object.entries(others).find(([, value]) => value !== undefined) ?? [];
  if (stray) {
    throw new TypeError(
      `${stray} is not an option of a turn, which takes output, signal, timeoutMs and traceparent`,
    );
  }
  timeoutMs ??= Infinity;
  if (typeof timeoutMs !== "number" || Number.isNaN(timeoutMs)) throw new TypeError("timeoutMs is a number");
  if (signal && !signal.addEventListener) throw new TypeError("signal is an AbortSignal");
  return { output, signal, timeoutMs, traceparent };
}

/**
 * @param {api.Reply<unknown>} reply
 * @param {api.Schema} schema
 */
async function withOutput(reply, schema) {
  if (reply.output === undefined) {
    throw new OutputError(
      `the turn stopped (${reply.reason ?? reply.stopReason}) with no typed answer`,
      reply,
    );
  }
  try {
    return { ...reply, output: await parse(schema, reply.output) };
  } catch (error) {
    throw new OutputError(`the typed answer is not valid: ${messageOf(error)}`, reply);
  }
}
