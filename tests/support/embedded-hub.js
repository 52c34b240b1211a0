// A test double for the Hugging Face hub, with one repository. Weights come from a second origin, as they do there.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

export const REPO = "tests/tiny";
const COMMIT = "c".repeat(40);

async function serve(t, handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

function listed([path, content]) {
  const bytes = Buffer.from(content);
  const oid = createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
  const lfs = path.endsWith(".json") ? undefined : { oid: createHash("sha256").update(bytes).digest("hex") };
  return { type: "file", path, size: bytes.length, oid, lfs };
}

/** Sends the bytes from `from` on, as the hub does. */
export function sendWhole(response, bytes, from) {
  response.writeHead(from > 0 ? 206 : 200).end(bytes.subarray(from));
}

/**
 * Serves `files`. Resolves to `{env, requests, downloads, send}`: the first two lists are the hub's and the
 * storage's. Replace `send(response, bytes, from)` to break the download of weights.
 */
export async function startHub(t, files, { token } = {}) {
  const hub = { requests: [], downloads: [], send: sendWhole };
  const storage = await serve(t, ({ url, headers }, response) => {
    const from = Number(/^bytes=(\d+)-$/.exec(headers.range)?.[1] ?? 0);
    hub.downloads.push({ name: url.slice(1), from, authorization: headers.authorization });
    hub.send(response, files[url.slice(1)], from);
  });
  const origin = await serve(t, ({ url, headers }, response) => {
    hub.requests.push(url);
    const name = url.split(`/${REPO}/resolve/${COMMIT}/`)[1];
    if (token && headers.authorization !== `Bearer ${token}`) response.writeHead(401).end();
    else if (url === `/api/models/${REPO}/revision/main`) response.end(JSON.stringify({ sha: COMMIT }));
    else if (url === `/api/models/${REPO}/tree/${COMMIT}`) {
      response.end(JSON.stringify(Object.entries(files).map(listed)));
    } else if (!(name in files)) response.writeHead(404).end();
    else if (name.endsWith(".json")) response.end(files[name]);
    else response.writeHead(302, { location: `${storage}/${name}` }).end();
  });
  hub.env = { HF_ENDPOINT: origin };
  return hub;
}
