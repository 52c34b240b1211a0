// Where `mm` sends a request, and what is in it.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { test } from "node:test";
import { createServer } from "node:tls";
import { assertModelError, KEY, noteCall, PROVIDERS, refusal, startAgent } from "./support/model-agent.js";
import { chunk, startModelServer } from "./support/model-server.js";
import { runMm, scratch, startMm, until } from "./support/peer.js";

const PATHS = {
  anthropic: "/v1/messages",
  gemini: "/v1beta/openai/chat/completions",
  openrouter: "/api/v1/chat/completions",
  groq: "/openai/v1/chat/completions",
  dmr: "/engines/v1/chat/completions",
};

for (const provider of Object.keys(PROVIDERS)) {
  test(`${provider}/ has its path, key and name for the token limit`, async (t) => {
    const model = { name: `${provider}/org/model:7b`, max_tokens: 99 };
    const { mm, server } = await startAgent(t, ["Hi"], { provider, model });
    assert.equal((await mm.prompt("Go")).text, "Hi");
    const [{ url, headers, body }] = server.requests;
    assert.equal(url, PATHS[provider] ?? "/v1/chat/completions");
    assert.equal(body.model, "org/model:7b");
    const keys = provider === "anthropic" ? [undefined, KEY] : [`Bearer ${KEY}`, undefined];
    assert.deepEqual([headers.authorization, headers["x-api-key"]], keys);
    const limits = provider === "openai" ? [undefined, 99] : [99, undefined];
    assert.deepEqual([body.max_tokens, body.max_completion_tokens], limits);
  });
}

test("only what is set is sent, and a provider's key never goes to a base_url", async (t) => {
  const options = { model: { name: "openai/x" }, agent: { tools: [] }, env: { OPENAI_API_KEY: KEY } };
  const { mm, server } = await startAgent(t, ["Hi"], options);
  await mm.prompt("Go");
  assert.equal(server.requests[0].headers.authorization, undefined);
  assert.deepEqual(server.requests[0].body, {
    model: "openai/x",
    stream: true,
    stream_options: { include_usage: true },
    messages: [{ role: "user", content: "Go" }],
  });
});

test("extra adds, replaces, merges and removes keys", async (t) => {
  const extra = { top_k: 20, temperature: 1, stream_options: { more: true }, max_tokens: null };
  const { mm, bodies } = await startAgent(t, ["Hi"], { model: { temperature: 0.2, max_tokens: 9, extra } });
  await mm.prompt("Go");
  const [{ top_k, temperature, stream_options, max_tokens }] = bodies();
  assert.deepEqual(
    [top_k, temperature, stream_options, max_tokens],
    [20, 1, { include_usage: true, more: true }, undefined],
  );
});

const BAD_SETTINGS = {
  "a misspelt provider": ["olama/x", /did you mean `ollama\/`/],
  "no provider": ["gpt-4", /no known provider; .*openai\/.*base_url/],
  "no model": ["ollama/", /names no model/],
  "a base_url with no scheme": [{ name: "x", base_url: "server/v1" }, /base_url.*http:\/\//],
  "an extra key that mm fills in": [{ name: "ollama/x", extra: { messages: [] } }, /cannot set `messages`/],
};

for (const [name, [model, message]] of Object.entries(BAD_SETTINGS)) {
  test(`-check refuses ${name}`, async (t) => {
    const { status, stderr } = await runMm(t, ["-check", "-config", "agent.yaml"], { agent: { model } });
    assert.match(stderr, message);
    assert.equal(status, 2);
  });
}

const png = { type: "image", mimeType: "image/png", data: "aW1n" };
const blob = (mimeType, name) => ({
  type: "resource",
  resource: { uri: `file:///${name}`, mimeType, blob: "/wD+" },
});

test("images and PDFs are sent, and other files described", async (t) => {
  const { mm, bodies } = await startAgent(t, ["Hi"]);
  await mm.prompt([png, blob("application/pdf", "a.pdf"), blob("application/zip", "b.zip")]);
  const [image, pdf, zip] = bodies()[0].messages[0].content;
  assert.deepEqual(image, { type: "image_url", image_url: { url: "data:image/png;base64,aW1n" } });
  assert.equal(pdf.file.file_data, "data:application/pdf;base64,/wD+");
  assert.match(zip.text, /application\/zip.*b\.zip/);
});

test("an earlier image is described to a model that refuses images", async (t) => {
  const blind = refusal(500, "image input is not supported");
  const { mm, bodies } = await startAgent(t, ["Seen", blind, "Hi"]);
  const { sessionId } = await mm.prompt([png]);
  assert.equal((await mm.prompt("And now?", { sessionId })).text, "Hi");
  assert.match(bodies()[2].messages[0].content, /^\[image\/png/);
});

test("an image in the prompt itself is never dropped", async (t) => {
  const { mm } = await startAgent(t, [refusal(400, "image input is not supported")]);
  await assertModelError(mm.prompt([png]), "request", /image input/);
});

const REFUSED_KEYS = {
  max_tokens: "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
  stream_options: "Unrecognized request argument supplied: stream_options",
};

for (const [key, words] of Object.entries(REFUSED_KEYS)) {
  test(`a server that refuses ${key} is sent it only once`, async (t) => {
    const reply = ({ body }) => (key in body ? refusal(400, words) : "Hi");
    const { mm, bodies } = await startAgent(t, reply, { model: { max_tokens: 9 } });
    for (const prompt of ["One", "Two"]) assert.equal((await mm.prompt(prompt)).text, "Hi");
    const sent = bodies().map((body) => [key in body, body.max_tokens ?? body.max_completion_tokens]);
    assert.deepEqual(sent, [
      [true, 9],
      [false, 9],
      [false, 9],
    ]);
  });
}

const detail = (fields) => ({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
const signature = (thought_signature) => ({ google: { thought_signature } });

// The provider, what comes before a call and in it, then what the next request has beside the call and in it.
const REPLAYS = {
  "DeepSeek gets its reasoning back": [
    "deepseek",
    [{ reasoning_content: "Hmm" }],
    {},
    { reasoning_content: "Hmm" },
  ],
  "DeepSeek gets the key even with no reasoning": ["deepseek", [], {}, { reasoning_content: "" }],
  "Groq gets no reasoning": ["groq", [{ reasoning: "Hmm" }], {}, {}],
  "another server gets it as it sent it": [undefined, [{ reasoning: "Hmm" }], {}, { reasoning: "Hmm" }],
  "OpenRouter gets signed thinking back whole": [
    "openrouter",
    [detail({ text: "H", signature: "" }), detail({ text: "mm" }), detail({ signature: "signed" })],
    {},
    detail({ text: "Hmm", signature: "signed" }),
  ],
  "Gemini gets a call's extra_content back": [
    "gemini",
    [],
    { extra_content: signature("s") },
    {},
    signature("s"),
  ],
  "Gemini gets its stand-in for no signature": [
    "gemini",
    [],
    {},
    {},
    signature("skip_thought_signature_validator"),
  ],
};

for (const [name, [provider, deltas, inCall, beside, extra_content]] of Object.entries(REPLAYS)) {
  test(name, async (t) => {
    const call = { id: "x", type: "function", function: { name: "note", arguments: "{}" } };
    const events = [...deltas, { tool_calls: [{ ...call, ...inCall }] }].map((delta) => chunk(delta));
    const { mm, bodies } = await startAgent(t, [{ events: [...events, "[DONE]"] }, "Done"], { provider });
    await mm.prompt("Go");
    const tool_calls = [{ ...call, ...(extra_content && { extra_content }) }];
    assert.deepEqual(bodies()[1].messages[1], { role: "assistant", content: null, ...beside, tool_calls });
  });
}

test("Mistral gets ids of nine alphanumerics, the same in each request", async (t) => {
  const replies = [{ calls: [{ id: "functions.note:0", ...noteCall("a") }] }, "Done", "Again"];
  const { mm, bodies } = await startAgent(t, replies, { provider: "mistral" });
  const { sessionId } = await mm.prompt("Go");
  await mm.prompt("More", { sessionId });
  const [, second, third] = bodies();
  assert.match(second.messages[2].tool_call_id, /^[a-zA-Z0-9]{9}$/);
  assert.deepEqual(third.messages.slice(0, 3), second.messages);
});

test("a reply that is blank or only a thought leaves a history that strict templates take", async (t) => {
  const { mm } = await startAgent(t, [{ thought: "Hmm" }, " \n", "Hi"], { agent: { system: "Be brief." } });
  const { sessionId } = await mm.prompt("One");
  await mm.prompt("Two", { sessionId });
  assert.equal((await mm.prompt("Three", { sessionId })).text, "Hi");
});

test("concurrency holds further requests back until a slot is free", async (t) => {
  const { mm, server, bodies } = await startAgent(t, [{ end: "hang" }, "Hi"], { model: { concurrency: 1 } });
  const [first, second, third] = [await mm.newSession(), await mm.newSession(), await mm.newSession()];
  const cancel = async (sessionId, turn) => {
    mm.notify("session/cancel", { sessionId });
    assert.equal((await turn).stopReason, "cancelled");
  };
  const holding = mm.prompt("One", { sessionId: first });
  await until(() => server.requests.length === 1);
  const abandoned = mm.prompt("Two", { sessionId: second });
  const waiting = mm.prompt("Three", { sessionId: third });
  await mm.newSession(); // A round trip, in which requests that were not held would go out.
  await cancel(second, abandoned);
  assert.equal(server.requests.length, 1);
  await cancel(first, holding);
  assert.equal((await waiting).text, "Hi");
  assert.deepEqual(
    bodies().map(({ messages }) => messages[0].content),
    ["One", "Three"],
  );
});

test("loopback is never proxied", async (t) => {
  const proxy = await startModelServer(t, []);
  const { mm } = await startAgent(t, ["Hi"], { env: { HTTP_PROXY: proxy.origin, ALL_PROXY: proxy.origin } });
  assert.equal((await mm.prompt("Go")).text, "Hi");
  assert.deepEqual(proxy.requests, []);
});

const skip = process.platform !== "linux" && "only Linux takes its roots from SSL_CERT_FILE";

test("https works with a certificate that the system trusts, and with no other", { skip }, async (t) => {
  const folder = scratch(t);
  const request =
    "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test " +
    "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
  for (const name of ["own", "other"]) {
    const args = `${request} -keyout ${name}.key -out ${name}.pem`.split(" ");
    execFileSync("openssl", args, { cwd: folder.dir, stdio: "pipe" });
  }
  const { origin } = await startModelServer(t, ["Hi"]);
  const front = createServer({ key: folder.read("own.key"), cert: folder.read("own.pem") }, (outer) => {
    const inner = connect(new URL(origin).port, "127.0.0.1");
    for (const socket of [outer, inner]) socket.on("error", () => socket.destroy());
    outer.pipe(inner).pipe(outer);
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  t.after(() => front.close());

  const agent = { model: { name: "x", base_url: `https://127.0.0.1:${front.address().port}/v1` } };
  const trusting = (name) => startMm(t, { agent, env: { SSL_CERT_FILE: folder.path(name) } });
  await assertModelError((await trusting("other.pem")).prompt("Go"), "connection", /certificate/);
  assert.equal((await (await trusting("own.pem")).prompt("Go")).text, "Hi");
});

const looking = {
  agent: { tools: ["read_file"] },
  files: { "a.png": "GIF89a", "b.png": "GIF87a", "c.txt": "c" },
};
const looks = {
  calls: ["a.png", "c.txt", "b.png"].map((path) => ({ name: "read_file", arguments: { path } })),
};

test("the images of a step's results follow all of them, in order, in later turns too", async (t) => {
  const { mm, bodies } = await startAgent(t, [looks, "Seen", "Still"], looking);
  const { sessionId } = await mm.prompt("Go");
  await mm.prompt("Again", { sessionId });
  const [first, later] = [bodies()[1].messages, bodies()[2].messages];
  const urls = first.at(-1).content.flatMap((part) => part.image_url?.url ?? []);
  assert.deepEqual(
    urls,
    ["GIF89a", "GIF87a"].map((bytes) => `data:image/gif;base64,${btoa(bytes)}`),
  );
  assert.deepEqual(later.slice(0, first.length), first);
});

test("a tool's image is described to a model that refuses it, in whatever words", async (t) => {
  const { mm, bodies } = await startAgent(
    t,
    [looks, refusal(400, "content must be a string"), "Done"],
    looking,
  );
  assert.equal((await mm.prompt("Go")).text, "Done");
  assert.equal(bodies()[2].messages.at(-1).content, "[image/gif: b.png]");
});

test("a schema that providers refuse is sent in a looser form, and still binds the call", async (t) => {
  const branch = (kind) => ({ properties: { kind: { const: kind } }, required: ["kind"] });
  const parameters = {
    $schema: "http://json-schema.org/draft-07/schema#",
    properties: {
      any: { type: "array" },
      pair: { type: "array", items: [{ type: "string" }, { type: "array" }] },
    },
    oneOf: [branch("a"), { $ref: "#/definitions/b" }],
    definitions: { b: branch("b") },
  };
  const calls = [{}, { kind: "b", pair: [[], "x"] }, { kind: "b", pair: ["x", []] }].map((given) => ({
    name: "odd",
    arguments: given,
  }));
  const agent = { tools: [{ name: "odd", parameters, run: "true" }] };
  const { mm, bodies } = await startAgent(t, [{ calls }, "Done"], { agent });
  assert.deepEqual(
    (await mm.prompt("Go")).toolCalls.map((call) => call.status),
    ["failed", "failed", "completed"],
  );
  const { properties, description } = bodies()[0].tools[0].function.parameters;
  assert.deepEqual(properties.kind, { anyOf: [{ const: "a" }, { const: "b" }] });
  assert.match(description, /oneOf/);
});

test("a reference into a root union still leads somewhere", async (t) => {
  const parameters = {
    anyOf: [{ properties: { from: { type: "string" }, to: { $ref: "#/anyOf/0/properties/from" } } }],
  };
  const { mm, bodies } = await startAgent(t, ["Hi"], {
    agent: { tools: [{ name: "odd", parameters, run: "true" }] },
  });
  await mm.prompt("Go");
  const sent = bodies()[0].tools[0].function.parameters;
  const target = sent.properties.to.$ref
    .split("/")
    .slice(1)
    .reduce((at, key) => at[key], sent);
  assert.deepEqual(target, { type: "string" });
});
