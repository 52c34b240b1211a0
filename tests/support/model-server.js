// A test double for a model server, on loopback. It speaks the chat completions, Anthropic Messages and
// Responses APIs, records each request, and fails the test on one that the strictest provider would refuse.
//
//   const server = await startModelServer(t, [{ calls: [{ name: "shell", arguments: { command: "ls" } }] }, "Done"]);
//   const mm = await startMm(t, { agent: { model: server.model } });
//   server.requests[0].body.messages
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { eventsOf, sse } from "./model-events.js";
import { faultIn } from "./model-rules.js";

export { chunk, sse } from "./model-events.js";

const ROUTES = { "/chat/completions": "chat", "/messages": "anthropic", "/responses": "responses" };

/**
 * Starts the server, and stops it after the test. `replies` is a list, played in order, or a function of
 * `(request, index)`; an item may be such a function too, and may be async. A reply is one of:
 *
 * - a string, or `{text, thought, calls: [{name, arguments, id}], finish, usage: {input, output, cached}}`,
 *   sent in the request's API; `text` and `thought` may be lists of chunks, and `finish` may be `"length"`
 * - `{events}`: objects or strings, each sent as one server-sent event, with nothing added
 * - `{raw}`: a string or bytes, or a list of them in which a function is called and waited for
 * - `{json}`: a JSON body
 *
 * Any of them takes `status`, `headers`, and `end`: `"hang"` keeps the response open, and `"reset"` drops the
 * connection. With `end` and no body, not even the headers are sent.
 *
 * Resolves to `{url, origin, model, requests}`. A request is `{api, url, headers, body, isAnswered,
 * closed}`, where `closed` resolves once its response has ended or its client has gone.
 */
export async function startModelServer(t, replies) {
  const requests = [];
  const issuedIds = new Set();

  async function answer(incoming, response) {
    const path = incoming.url.split("?")[0];
    // Some agents list the models first.
    if (path.endsWith("/models"))
      return send(response, withBody({ json: { object: "list", data: [] } }), issuedIds);
    const api = Object.entries(ROUTES).find(([route]) => path.endsWith(route))?.[1];
    const closed = new Promise((resolve) => response.on("close", resolve));
    const bytes = await buffer(incoming).catch(() => undefined);
    if (!bytes) return; // The client went away while it was sending.
    const request = { api, url: incoming.url, headers: incoming.headers, body: JSON.parse(bytes), closed };
    const index = requests.push(request) - 1;
    const fault = api ? faultIn(request, issuedIds) : `no such route: ${path}`;
    if (fault) throw new Error(fault);

    const source = Array.isArray(replies) ? replies[index] : replies;
    const reply = typeof source === "function" ? await source(request, index) : source;
    if (reply === undefined) throw new Error(`the test has no reply for request ${index + 1}`);
    await send(response, withBody(reply, api), issuedIds);
    request.isAnswered = true;
  }

  const server = createServer({ noDelay: true, keepAliveTimeout: 0 }, (incoming, response) => {
    answer(incoming, response).catch(({ message }) => {
      // Added last, so that the failure does not keep the test's other clean-ups from running.
      t.after(() => assert.fail(`the model server refused a request: ${message}`));
      if (!response.headersSent) response.writeHead(400, { "content-type": "application/json" });
      response.end(JSON.stringify({ error: { type: "invalid_request_error", message } }));
    });
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });

  const origin = `http://127.0.0.1:${server.address().port}`;
  const url = `${origin}/v1`;
  return { url, origin, requests, model: { name: "test-double", base_url: url } };
}

function withBody(reply, api) {
  if (typeof reply === "string") return withBody({ text: reply }, api);
  if ("raw" in reply) return reply;
  if ("json" in reply) {
    const headers = { "content-type": "application/json", ...reply.headers };
    return { ...reply, headers, raw: JSON.stringify(reply.json) };
  }
  if ("events" in reply) return { ...reply, raw: reply.events.map(sse) };
  const isSilent = reply.end && !(reply.text || reply.thought || reply.calls);
  return isSilent ? reply : { ...reply, raw: eventsOf(reply, api).map(sse) };
}

async function send(response, { status = 200, headers, raw, end }, issuedIds) {
  if (raw !== undefined) {
    response.writeHead(status, { "content-type": "text/event-stream", ...headers }).flushHeaders();
    const pieces = [raw].flat();
    const text = pieces.filter((piece) => typeof piece !== "function").join("");
    for (const [, id] of text.matchAll(/"(?:call_)?id":\s*"([^"]+)"/g)) issuedIds.add(id);
    for (const piece of pieces) {
      if (response.destroyed) return;
      if (typeof piece === "function") await piece();
      else await new Promise((resolve) => response.write(piece, resolve));
    }
  }
  if (end === "reset") response.destroy();
  else if (end !== "hang") response.end();
}
