// The raw client of peer.js over WebSocket, and the HTTP side of a server from listen.js.
import { EventEmitter, once } from "node:events";
import { PassThrough, Writable } from "node:stream";
import { WebSocket } from "ws";
import { listen } from "./listen.js";
import { Peer } from "./peer.js";
import { scratch, until } from "./scratch.js";

/** Serves `{agent, script, files}` from a new scratch folder, with the other options of `listen`. */
export const serve = (t, { agent, script, files, ...options }) =>
  listen(scratch(t, { agent, script, files }), options);

/** Resolves to an open socket. A refusal rejects with its HTTP status in the message. */
export async function openSocket(server, { token = server.token, protocols, headers, ...options } = {}) {
  const bearer = token && { authorization: `Bearer ${token}` };
  const socket = new WebSocket(server.url, protocols, { headers: { ...bearer, ...headers }, ...options });
  socket.on("error", () => {});
  server.folder.defer(() => socket.terminate());
  await once(socket, "open");
  return socket;
}

/** An initialized {@link Peer}, with its `socket`. Its `exited` has the close code as `status`. */
export async function connect(server, { initialize, ...options } = {}) {
  const socket = await openSocket(server, options);
  const peer = Object.assign(new Peer(asChild(socket), server.folder), { socket });
  peer.initialized = await peer.request("initialize", { protocolVersion: 1, ...initialize });
  return peer;
}

function asChild(socket) {
  const child = Object.assign(new EventEmitter(), {
    stdin: new Writable({
      write(line, _, done) {
        socket.send(String(line).trimEnd());
        done();
      },
      final(done) {
        socket.resume();
        socket.close(1000);
        done();
      },
    }),
    stdout: new EventEmitter(),
    stderr: new PassThrough(),
    kill: () => socket.terminate(),
  });
  child.stdout.resume = () => socket.resume();
  socket.on("message", (text) => child.stdout.emit("data", Buffer.from(`${text}\n`)));
  socket.on("close", (code) => child.emit("close", code));
  return child;
}

/** An HTTP GET. */
export function get(server, path, token = server.token) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  return fetch(new URL(path, server.url.replace("ws", "http")), { headers });
}

/** The server's samples, by name with labels. */
export async function metrics(server) {
  const text = await (await get(server, "/metrics")).text();
  return Object.fromEntries(
    [...text.matchAll(/^(mm_\S+) (\S+)$/gm)].map(([, name, value]) => [name, +value]),
  );
}

/** Resolves to the first log line that has these words in its message. */
export const logged = (server, words) =>
  until(() => server.logs().find(({ message }) => message.includes(words)), `a log line with "${words}"`);

/** Params that add to the agent. */
export const adding = (agent) => ({ _meta: { mm: { agent } } });
