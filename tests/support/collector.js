// A test double for an OpenTelemetry collector, on loopback. It reads OTLP over HTTP in protobuf.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

/** A protobuf message as lists of values by field number. Varints are numbers, and the rest are bytes. */
function decode(bytes = Buffer.alloc(0)) {
  let at = 0;
  const take = (length) => bytes.subarray(at, (at += length));
  const varint = () => {
    const byte = bytes[at++];
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  };
  const readers = { 0: varint, 1: () => take(8), 2: () => take(varint()), 5: () => take(4) };
  const fields = {};
  while (at < bytes.length) {
    const tag = varint();
    (fields[tag >> 3] ??= []).push(readers[tag & 7]());
  }
  return fields;
}

const messages = (list = []) => list.map((bytes) => decode(bytes));

// The field numbers are those of opentelemetry-proto's trace.proto and common.proto.
function attributesOf(list) {
  const pairs = messages(list).map(({ 1: [key], 2: [value] }) => [String(key), decode(value)]);
  return Object.fromEntries(
    pairs.map(([key, { 1: text, 3: integer }]) => [key, text?.toString() ?? integer?.[0]]),
  );
}

function spansOf(request) {
  return messages(decode(request)[1]).flatMap(({ 1: [resource], 2: scopes }) =>
    messages(scopes)
      .flatMap((scope) => messages(scope[2]))
      .map((span) => ({
        trace: span[1][0].toString("hex"),
        id: span[2][0].toString("hex"),
        parent: span[4]?.[0].toString("hex"),
        name: String(span[5]),
        attributes: attributesOf(span[9]),
        failed: decode(span[15]?.[0])[3]?.[0] === 2,
        resource: attributesOf(decode(resource)[1]),
      })),
  );
}

/** Resolves to `{url, requests, spans}`, and stops after the test. */
export async function startCollector(t) {
  const [requests, spans] = [[], []];
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    requests.push({ url: request.url, headers: request.headers, body });
    spans.push(...spansOf(body));
    response.writeHead(200, { "content-type": "application/x-protobuf" }).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests, spans };
}
