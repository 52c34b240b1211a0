// One ACP connection, which all sessions share: what the agent offers, whose each frame is, and when to read.
import { MiniMeError, ProtocolError } from "./errors.js";
import { Rpc } from "./rpc.js";

/** @import { Transport } from "./rpc.js" */

/** @typedef {{ sessionUpdate: string, [field: string]: any }} Update */

/**
 * Where one session's frames go.
 * @typedef {object} Route
 * @property {(update: Update, size: number) => void} update
 * @property {(params: any, signal: AbortSignal) => Promise<unknown>} permission
 * @property {(params: any, signal: AbortSignal) => Promise<unknown>} callback
 */

const PROTOCOL_VERSION = 1;
const CLIENT_INFO = { name: "mini-me-nodejs", version: "0.1.0" };

/** @type {(name: string) => (offer: any) => unknown} */
const extension = (name) => (offer) => offer.agentCapabilities?._meta?.mm?.extensions?.includes?.(name);
/** @type {(name: string) => (offer: any) => unknown} */
const sessionCapability = (name) => (offer) => offer.agentCapabilities?.sessionCapabilities?.[name];

/** Where the answer to `initialize` advertises each feature. The names complete "this agent doesn't offer". */
const FEATURES = {
  "definitions, functions or hooks from code": extension("agent"),
  "typed answers": extension("output"),
  "a system prompt from the client": sessionCapability("systemPrompt"),
  "closing sessions": sessionCapability("close"),
  "resuming sessions": sessionCapability("resume"),
  "listing sessions": sessionCapability("list"),
  "deleting sessions": sessionCapability("delete"),
  "loading sessions": (/** @type {any} */ offer) => offer.agentCapabilities?.loadSession,
  images: (/** @type {any} */ offer) => offer.agentCapabilities?.promptCapabilities?.image,
  "attached files": (/** @type {any} */ offer) =>
    offer.agentCapabilities?.promptCapabilities?.embeddedContext,
  steering: (/** @type {any} */ offer) =>
    (offer._meta?.steering ?? offer.agentCapabilities?._meta?.steering)?.supported,
};

/** @typedef {keyof typeof FEATURES} Feature */

export class Connection {
  #transport;
  #rpc;
  #offer = {};
  /** @type {Map<string, Route>} */
  #routes = new Map();
  /**
   * Updates for sessions that are still being opened, whose ids may not be known yet.
   * @type {Map<string, Update[]>}
   */
  #early = new Map();
  /**
   * The params of the requests that are opening a session.
   * @type {Set<{ sessionId?: string }>}
   */
  #opening = new Set();
  /** What the program waits for: requests, and turns whose consumers keep up. */
  #awaited = new Set();
  /** Turns whose consumers have fallen behind. */
  #stalled = new Set();

  /** @param {Transport} transport */
  constructor(transport) {
    this.#transport = transport;
    this.#rpc = new Rpc(transport, {
      notifications: new Map([["session/update", (params, size) => this.#update(params, size)]]),
      requests: new Map([
        ["session/request_permission", (params, signal) => this.#route(params).permission(params, signal)],
        ["_mm/function", (params, signal) => this.#route(params).callback(params, signal)],
        ["_mm/hook", (params, signal) => this.#route(params).callback(params, signal)],
      ]),
    });
  }

  /** @param {object} [definition] */
  async initialize(definition) {
    const offer = await this.request("initialize", {
      protocolVersion: PROTOCOL_VERSION,
      clientCapabilities: {},
      clientInfo: CLIENT_INFO,
      _meta: definition && { mm: { agent: definition } },
    });
    if (offer?.protocolVersion !== PROTOCOL_VERSION) {
      throw new ProtocolError(`the agent speaks version ${offer?.protocolVersion} of ACP, and this client 1`);
    }
    this.#offer = offer;
    if (definition) this.require("definitions, functions or hooks from code");
  }

  /** @param {Feature} feature */
  offers(feature) {
    return Boolean(FEATURES[feature](this.#offer));
  }

  /**
   * Agents ignore what they don't know, so asking blindly would fail in silence.
   * @param {Feature} feature
   */
  require(feature) {
    if (!this.offers(feature)) throw new MiniMeError("unsupported", `this agent doesn't offer ${feature}`);
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  async request(method, params) {
    const response = this.#rpc.request(method, params);
    this.track(response, "awaited");
    return response.finally(() => this.track(response, "done"));
  }

  /**
   * Unlike other requests, a prompt is tracked by its turn.
   * @param {object} params
   */
  prompt(params) {
    return this.#rpc.request("session/prompt", params);
  }

  /** @param {string} sessionId */
  cancel(sessionId) {
    this.#rpc.notify("session/cancel", { sessionId });
  }

  /**
   * Opens a session, and sends its frames to what `create` makes of its id and its updates so far.
   * @template {{ route: Route }} T
   * @param {string} method
   * @param {{ sessionId?: string, [param: string]: unknown }} params
   * @param {(id: string, updates: Update[]) => T} create
   */
  async open(method, params, create) {
    if (params.sessionId !== undefined && this.#isTaken(params.sessionId)) {
      throw new MiniMeError("busy", `session ${params.sessionId} is already open`);
    }
    this.#opening.add(params);
    try {
      const response = await this.request(method, params);
      const id = params.sessionId ?? response?.sessionId;
      if (typeof id !== "string") throw new ProtocolError(`the agent answered ${method} with no sessionId`);
      const opened = create(id, this.#early.get(id) ?? []);
      this.#early.delete(id);
      this.#routes.set(id, opened.route);
      return opened;
    } finally {
      this.#opening.delete(params);
      if (this.#opening.size === 0) this.#early.clear();
    }
  }

  /** @param {string} sessionId */
  forget(sessionId) {
    this.#routes.delete(sessionId);
  }

  /**
   * Reading pauses for a slow consumer only while nothing else is awaited, since all share one pipe.
   * @param {object} work
   * @param {"awaited" | "stalled" | "done"} state
   */
  track(work, state) {
    this.#awaited.delete(work);
    this.#stalled.delete(work);
    if (state === "awaited") this.#awaited.add(work);
    if (state === "stalled") this.#stalled.add(work);
    this.#transport.setPaused(this.#awaited.size === 0 && this.#stalled.size > 0);
    this.#transport.setBusy(this.#awaited.size + this.#stalled.size > 0);
  }

  close() {
    this.#rpc.end(new MiniMeError("closed", "the agent is closed"));
    return this.#transport.close();
  }

  /**
   * @param {{ sessionId: string, update?: Update }} params
   * @param {number} size
   */
  #update({ sessionId, update }, size) {
    if (typeof update?.sessionUpdate !== "string") return;
    const route = this.#routes.get(sessionId);
    if (route) route.update(update, size);
    else if (this.#early.has(sessionId)) this.#early.get(sessionId)?.push(update);
    else if (this.#opening.size > 0) this.#early.set(sessionId, [update]);
  }

  /**
   * A session has one route, so a second opening would take the first one's updates and callbacks.
   * @param {string} sessionId
   */
  #isTaken(sessionId) {
    return this.#routes.has(sessionId) || [...this.#opening].some((params) => params.sessionId === sessionId);
  }

  /** @param {{ sessionId: string }} params */
  #route({ sessionId }) {
    const route = this.#routes.get(sessionId);
    if (!route) throw new Error(`no session ${sessionId} is open`);
    return route;
  }
}
