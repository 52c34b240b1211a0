// JSON-RPC 2.0 over any transport. It knows nothing of agents.
import { fromWire, messageOf, MiniMeError } from "./errors.js";
import { decode, encode } from "./json.js";

/**
 * What carries whole messages to an agent and back.
 * @typedef {object} Transport
 * @property {(onMessage: (text: string) => void, onEnd: (error: Error) => void) => void} listen
 * @property {(text: string) => void} send
 * @property {(paused: boolean) => void} setPaused Stops reading, which slows the agent.
 * @property {(busy: boolean) => void} setBusy Only a busy transport keeps Node.js alive.
 * @property {() => Promise<void>} close Resolves once nothing is left of it.
 */

/**
 * What the other side can ask of us.
 * @typedef {object} Handlers
 * @property {Map<string, (params: any, signal: AbortSignal) => Promise<unknown>>} requests
 * @property {Map<string, (params: any, size: number) => void>} notifications
 */

export const MESSAGE_LIMIT = 64 * 2 ** 20;

const METHOD_NOT_FOUND = -32601;
const INTERNAL_ERROR = -32603;

export class Rpc {
  #transport;
  #handlers;
  #lastId = 0;
  /** @type {Map<unknown, { resolve: (result: any) => void, reject: (error: Error) => void }>} */
  #outgoing = new Map();
  /** @type {Map<unknown, AbortController>} */
  #incoming = new Map();
  /** @type {Error | undefined} */
  #ended;

  /**
   * @param {Transport} transport
   * @param {Handlers} handlers
   */
  constructor(transport, handlers) {
    this.#transport = transport;
    this.#handlers = handlers;
    transport.listen(
      (text) => this.#receive(text),
      (error) => this.end(error),
    );
  }

  /**
   * @param {string} method
   * @param {object} params
   * @returns {Promise<any>}
   */
  request(method, params) {
    return new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      const id = ++this.#lastId;
      this.#send({ id, method, params });
      this.#outgoing.set(id, { resolve, reject });
    });
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  notify(method, params) {
    this.#send({ method, params });
  }

  /**
   * Fails the open requests and all later ones, and stops the running handlers.
   * @param {Error} error
   */
  end(error) {
    this.#ended ??= error;
    for (const { reject } of this.#outgoing.values()) reject(this.#ended);
    for (const handler of this.#incoming.values()) handler.abort();
    this.#outgoing.clear();
  }

  /** @param {object} frame */
  #send(frame) {
    if (this.#ended) return;
    const text = encode({ jsonrpc: "2.0", ...frame });
    // The agent could not tell which request so long a message was, and it would never be answered.
    if (Buffer.byteLength(text) > MESSAGE_LIMIT) {
      throw new MiniMeError("limit", "the message is over the protocol's limit of 64 MiB");
    }
    this.#transport.send(text);
  }

  /** @param {string} text */
  #receive(text) {
    const frame = decode(text);
    if (!frame || this.#ended) return; // A line that isn't JSON, such as a banner, is skipped.
    const { id, method } = frame;
    const params = frame.params ?? {};
    if (method === undefined) this.#settle(frame);
    else if (id !== undefined) void this.#serve(id, method, params);
    else if (method === "$/cancel_request") this.#incoming.get(params.requestId)?.abort();
    else this.#handlers.notifications.get(method)?.(params, text.length);
  }

  /** @param {{ id?: unknown, result?: unknown, error?: object }} response */
  #settle({ id, result, error }) {
    const request = this.#outgoing.get(id);
    this.#outgoing.delete(id);
    if (error) request?.reject(fromWire(error));
    else request?.resolve(result);
  }

  /**
   * @param {unknown} id
   * @param {string} method
   * @param {unknown} params
   */
  async #serve(id, method, params) {
    const handler = this.#handlers.requests.get(method);
    const controller = new AbortController();
    this.#incoming.set(id, controller);
    try {
      if (handler) this.#send({ id, result: await handler(params, controller.signal) });
      else this.#send({ id, error: { code: METHOD_NOT_FOUND, message: "Method not found" } });
    } catch (error) {
      this.#send({ id, error: { code: INTERNAL_ERROR, message: messageOf(error).slice(0, 2 ** 16) } });
    } finally {
      this.#incoming.delete(id);
    }
  }
}
