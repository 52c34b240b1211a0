// Stands before `mm -listen` and records the messages that pass, as tee.js does for stdio.
import { once } from "node:events";
import { appendFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { Receiver } from "ws";

const HEAD_END = "\r\n\r\n";

/** Passes the bytes on untouched, and reads a copy of those after the HTTP head. */
function relay(source, sink, file, { isServer }) {
  writeFileSync(file, "");
  const messages = new Receiver({ isServer }).on("error", () => {}); // A refusal's body is no frame.
  messages.on("message", (text) => appendFileSync(file, `${text}\n`));
  let head = Buffer.alloc(0);
  source.on("data", (chunk) => {
    // The receiver unmasks in place.
    if (!head) return messages.write(Buffer.from(chunk));
    head = Buffer.concat([head, chunk]);
    if (!head.includes(HEAD_END)) return;
    messages.write(head.subarray(head.indexOf(HEAD_END) + HEAD_END.length));
    head = undefined;
  });
  source.on("error", () => sink.destroy()).pipe(sink);
}

/** Resolves to a URL that leads to `url` until the folder is removed. */
export async function teeSocket(url, logs, folder) {
  const { hostname: host, port } = new URL(url);
  const options = { allowHalfOpen: true, noDelay: true };
  const sockets = [];
  const tee = createServer(options, (client) => {
    const server = connect({ host, port, ...options });
    const stem = join(logs, `socket-${sockets.push(client, server)}`);
    writeFileSync(`${stem}.argv`, "null");
    relay(client, server, `${stem}.sent`, { isServer: true });
    relay(server, client, `${stem}.received`, { isServer: false });
  });
  folder.defer(() => {
    tee.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(tee.listen(0, host), "listening");
  return `ws://${host}:${tee.address().port}/acp`;
}
