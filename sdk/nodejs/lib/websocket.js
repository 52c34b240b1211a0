// The transport to a remote agent: one message a text frame.
import { once } from "node:events";
import { ExitedError, messageOf, StartError } from "./errors.js";
import { MESSAGE_LIMIT } from "./rpc.js";

/** @import { Socket } from "node:net" */
/** @import { WebSocket } from "ws" */
/** @import { ConnectOptions } from "../minime.js" */
/** @import { Transport } from "./rpc.js" */

const HANDSHAKE_MS = 30_000;
const CLOSE_MS = 5000;
const KEEP_ALIVE_MS = 15_000;
const HEARTBEAT_MS = 1000;

/**
 * @param {string | URL} url
 * @param {Pick<ConnectOptions, "token" | "ca" | "signal">} options
 * @returns {Promise<Transport>}
 */
export async function openWebSocket(url, { token, ca, signal }) {
  // Node's own WebSocket is absent from version 20, and cannot stop reading.
  const { WebSocket } = await import("ws").catch((cause) => {
    throw new StartError("Agent.connect needs the package ws: npm install ws", { cause });
  });
  /** @type {WebSocket | undefined} */
  let webSocket;
  try {
    const headers = token === undefined ? {} : { Authorization: `Bearer ${token}` };
    const limits = { maxPayload: MESSAGE_LIMIT, handshakeTimeout: HANDSHAKE_MS, perMessageDeflate: false };
    webSocket = new WebSocket(url, { headers, ca, ...limits }).on("error", () => {});
    const [[{ socket }]] = await Promise.all([
      once(webSocket, "upgrade"),
      once(webSocket, "open", { signal }),
    ]);
    return new WebSocketTransport(webSocket, socket);
  } catch (cause) {
    webSocket?.terminate();
    const why = messageOf(cause).replace(/^Unexpected server response: 401$/, "the token was refused (401)");
    throw new StartError(`cannot connect to ${withoutSecrets(url)}: ${why}`, { cause });
  }
}

/** @param {string | URL} url */
function withoutSecrets(url) {
  return String(url).replace(/(?<=\/\/)[^/]*@|[?#].*/g, "");
}

/** @implements {Transport} */
class WebSocketTransport {
  #webSocket;
  #socket;
  /** @type {Promise<Error>} */
  #ended;

  /**
   * @param {WebSocket} webSocket
   * @param {Socket} socket
   */
  constructor(webSocket, socket) {
    this.#webSocket = webSocket;
    this.#socket = socket.setKeepAlive(true, KEEP_ALIVE_MS);
    // A paused reader doesn't see the server's pings, and would be taken for dead.
    const heartbeat = setInterval(() => webSocket.isPaused && webSocket.pong(), HEARTBEAT_MS).unref();
    webSocket.on("close", () => clearInterval(heartbeat));
    this.#ended = new Promise((resolve) => {
      const end = (/** @type {string} */ why) =>
        resolve(new ExitedError(`the connection to the agent ${why}`));
      webSocket.on("error", (error) => end(`failed: ${error.message}`));
      webSocket.on("close", (code, reason) => end(`closed with code ${code} ${reason}`.trim()));
    });
  }

  /** @type {Transport["listen"]} */
  listen(onMessage, onEnd) {
    this.#webSocket.on("message", (data) => onMessage(data.toString()));
    void this.#ended.then(onEnd);
  }

  /** @param {string} text */
  send(text) {
    this.#webSocket.send(text);
  }

  /** @param {boolean} paused */
  setPaused(paused) {
    if (paused) this.#webSocket.pause();
    else this.#webSocket.resume();
  }

  /** @param {boolean} busy */
  setBusy(busy) {
    if (busy) this.#socket.ref();
    else this.#socket.unref();
  }

  async close() {
    this.#webSocket.resume();
    this.#webSocket.close(1000);
    const timer = setTimeout(() => this.#webSocket.terminate(), CLOSE_MS);
    await this.#ended;
    clearTimeout(timer);
  }
}
