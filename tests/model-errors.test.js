// Model servers that fail, stall or refuse.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { test } from "node:test";
import { APIS, assertModelError, KEY, noteCall, refusal, startAgent } from "./support/model-agent.js";
import { chunk, sse, startModelServer } from "./support/model-server.js";
import { startMm, until } from "./support/peer.js";

const html = "<html><style>p{}</style><h1>Sign in</h1>\n<p>to the hotel's network</p></html>";
const hi = chunk({ content: "Hi" });

// The reply, then the cause, words and status of the error. None of these is tried again.
const FAILURES = {
  "an error within a 200": [
    { events: [{ error: { message: "No way", code: 400 } }] },
    "request",
    /No way/,
    400,
  ],
  "an error that is a string": [{ events: [hi, { error: "Out of memory" }] }, "server", /Out of memory/],
  "an error field": [{ raw: 'error: {"code":400,"message":"Bad grammar"}\n\n' }, "request", /Bad grammar/],
  "an error as the finish reason": [{ events: [hi, chunk({}, "error")] }, "server", /error/],
  "a 200 that is a JSON error": [{ json: { error: { message: "Nope", code: 403 } } }, "auth", /Nope/],
  "a 200 that is a web page": [{ raw: html }, "stream", /: Sign in to the hotel's network$/],
  "a 200 that is other JSON": [{ json: { status: "ok" } }, "stream", /"status":"ok"/],
  "an event that is no JSON": [{ events: [hi, "<oops>x"] }, "stream", /no reply/],
  "an error in a list": [
    { status: 400, json: [{ error: { message: "Bad role" } }] },
    "request",
    /: Bad role$/,
    400,
  ],
  "an error that is a web page": [
    { status: 403, raw: html },
    "auth",
    /: Sign in to the hotel's network;/,
    403,
  ],
  "an error behind OpenRouter": [
    refusal(400, "Failed", { metadata: { raw: "Inner" } }),
    "request",
    /Failed: Inner/,
  ],
  "a wrong key": [refusal(401, "Wrong key"), "auth", /127.0.0.1:\d+\/v1\/chat.*Wrong key.*api_key/, 401],
  "a wrong key, as a 400": [refusal(400, "API key not valid."), "auth", /not valid/, 400],
  "an unknown model": [
    refusal(404, "No such model"),
    "not_found",
    /No such model.*test-double.*base_url/,
    404,
  ],
  "no quota": [refusal(429, "Pay up", { code: "insufficient_quota" }), "rate_limit", /Pay up/, 429],
  "a long delay in the body": [
    { ...refusal(429, "Later", { details: [{ retryDelay: "90.5s" }] }), headers: {} },
    "rate_limit",
    /91 s/,
    429,
  ],
  "a flagged prompt": [refusal(403, "Your input was flagged"), "request", /flagged$/, 403],
  "a long Retry-After": [
    { ...refusal(429, "Later"), headers: { "retry-after": "3600" } },
    "rate_limit",
    /3600 s/,
  ],
  "a far date in Retry-After": [
    { ...refusal(429, "Later"), headers: { "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" } },
    "rate_limit",
    /try again in/,
  ],
  "an overloaded server, after text": [
    { events: [hi, { error: { message: "Busy", code: 503 } }] },
    "server",
    /Busy/,
  ],
  "an end with no finish reason and no [DONE]": [{ events: [hi] }, "stream", /cut its reply off/],
  "an end within an event": [{ raw: `${sse(hi)}data: {"choi` }, "stream", /cut its reply off/],
};

for (const [name, [reply, ...error]] of Object.entries(FAILURES)) {
  test(`a typed error: ${name}`, async (t) => {
    const { mm } = await startAgent(t, [reply]);
    await assertModelError(mm.prompt("Go"), ...error);
  });
}

const PASSING = {
  429: refusal(429, "Slow down"),
  500: refusal(500, "Oops"),
  "a call that Groq found broken": refusal(400, "Bad call", {
    type: "invalid_request_error",
    code: "tool_use_failed",
  }),
  "a call that Gemini found broken": { events: [chunk({}, "function_call_filter: MALFORMED_FUNCTION_CALL")] },
  "529 with no Retry-After": { status: 529, raw: "" },
  "a reset before the headers": { end: "reset" },
  "a reset within a call": { calls: [noteCall("a")], end: "reset" },
  "an empty body": { raw: "" },
  "an overload within a 200": { events: [{ error: { type: "overloaded_error", message: "Busy" } }] },
};

for (const [name, reply] of Object.entries(PASSING)) {
  test(`the same request is tried again: ${name}`, async (t) => {
    const { mm, bodies } = await startAgent(t, [reply, "Hi"]);
    const { text, toolCalls } = await mm.prompt("Go");
    assert.deepEqual([text, toolCalls], ["Hi", []]);
    assert.deepEqual(bodies()[1], bodies()[0]);
  });
}

test("retries are bounded", async (t) => {
  const { mm, server } = await startAgent(t, () => refusal(503, "Down"));
  await assertModelError(mm.prompt("Go"), "server", /503 \(5 attempts\): Down/, 503);
  assert.equal(server.requests.length, 5);
});

for (const api of APIS) {
  test(`a reset after text is not tried again, and the session goes on (${api})`, async (t) => {
    const { mm } = await startAgent(t, [{ text: "Hi", end: "reset" }, "Back"], { model: { api } });
    const sessionId = await mm.newSession();
    await assertModelError(mm.prompt("Go", { sessionId }), "stream", /cut its reply off/);
    assert.equal((await mm.prompt("Again", { sessionId })).text, "Back");
  });
}

const WAITS = {
  "before the headers": { end: "hang" },
  "before the first token": { raw: ": ping\n\n", end: "hang" },
  "within the text": { text: "Hi", end: "hang" },
  "within a call": { calls: [noteCall("a")], end: "hang" },
  "before a retry": { ...refusal(429, "Wait"), headers: { "retry-after": "60" } },
};

for (const [name, reply] of Object.entries(WAITS)) {
  test(`a cancel ends the request, and the history stays valid: ${name}`, async (t) => {
    const { mm, server } = await startAgent(t, [reply, "Back"], { patience: 45_000 });
    const sessionId = await mm.newSession();
    const turn = mm.prompt("Go", { sessionId });
    await until(() => server.requests[0]?.isAnswered);
    mm.notify("session/cancel", { sessionId });
    assert.equal((await turn).stopReason, "cancelled");
    await server.requests[0].closed;
    assert.equal((await mm.prompt("Again", { sessionId })).text, "Back");
  });
}

const SILENCES = {
  "before the headers": [{ end: "hang" }, "MM_FIRST_REPLY_TIMEOUT"],
  "before the first token": [
    { events: [chunk({ role: "assistant" })], end: "hang" },
    "MM_FIRST_REPLY_TIMEOUT",
  ],
  "within the text": [{ text: "Hi", end: "hang" }, "MM_IDLE_TIMEOUT"],
};

for (const [name, [reply, variable]] of Object.entries(SILENCES)) {
  test(`silence has its own limit: ${name}`, async (t) => {
    const { mm } = await startAgent(t, () => reply, { env: { [variable]: "0.3" } });
    await assertModelError(mm.prompt("Go"), "timeout", new RegExp(`silent for 0.3 s.*${variable}`));
  });
}

test("a refused connection names the URL and the mend", async (t) => {
  // The near end of a connection is a port that is ours, and on which nothing listens.
  const { origin } = await startModelServer(t, []);
  const socket = connect({ host: "127.0.0.1", port: new URL(origin).port, localAddress: "127.0.0.1" });
  await once(socket, "connect");
  t.after(() => socket.destroy());
  const host = `127.0.0.1:${socket.localPort}`;
  const mm = await startMm(t, { agent: { model: "ollama/x" }, env: { OLLAMA_HOST: host } });
  await assertModelError(
    mm.prompt("Go"),
    "connection",
    new RegExp(`http://${host}/v1.*refused.*ollama serve`),
  );
});

test("a missing key fails the first request, not the start", async (t) => {
  const { mm } = await startAgent(t, [], { provider: "groq", env: { GROQ_API_KEY: "" } });
  await assertModelError(mm.prompt("Go"), "auth", /set GROQ_API_KEY/);
});

test("a key that cannot be a header is refused, and not shown", async (t) => {
  const { mm } = await startAgent(t, [], { model: { api_key: `${KEY}\nx-more: 1` } });
  const { message } = await assertModelError(mm.prompt("Go"), "auth", /api_key holds a line break/);
  assert.ok(!message.includes(KEY));
});

test("secrets that a server echoes stay out of errors and logs", async (t) => {
  const server = await startModelServer(t, ({ headers, url }) =>
    refusal(401, `Bad ${headers.authorization} ${url}`),
  );
  const model = { name: "x", base_url: `${server.url}?sig=query-secret`, api_key: KEY };
  const mm = await startMm(t, { agent: { model } });
  await assertModelError(mm.prompt("Go"), "auth", /Bad Bearer \[redacted\] .*sig=\[redacted\]/);
  await mm.close();
  assert.doesNotMatch(JSON.stringify(mm.frames) + mm.stderr, new RegExp(`${KEY}|query-secret`));
});

test("a redirect is followed within the origin, and nowhere else", async (t) => {
  const elsewhere = await startModelServer(t, []);
  const redirect = (location) => ({ status: 307, headers: { location }, raw: "" });
  const replies = [redirect("/v2/messages"), redirect(`${elsewhere.url}/messages`)];
  const { mm, server } = await startAgent(t, replies, { provider: "anthropic" });
  await assertModelError(mm.prompt("Go"), "request", new RegExp(`redirects to ${elsewhere.url}`), 307);
  assert.deepEqual([server.requests[1].url, elsewhere.requests], ["/v2/messages", []]);
});

const OVERFLOWS = {
  OpenAI: refusal(400, "Too long", { code: "context_length_exceeded" }),
  vLLM: {
    status: 400,
    json: { object: "error", message: "This model's maximum context length is 9000 tokens." },
  },
  "llama.cpp": refusal(400, "Too long", { type: "exceed_context_size_error", n_ctx: 9000 }),
  "llama.cpp, as a 500": refusal(500, "the request exceeds the available context size"),
  "a newer vLLM": refusal(
    400,
    "You passed 9001 input tokens. However, the model's context length is only 9000 tokens",
  ),
  "OpenAI, over a minute's tokens": refusal(
    429,
    "Request too large for a model: Limit 30000, Requested 33000",
  ),
  Anthropic: refusal(400, "prompt is too long: 9001 tokens > 9000 maximum"),
  Gemini: refusal(400, "The input token count (9001) exceeds the maximum number of tokens allowed (9000)."),
  "LM Studio, within a 200": {
    events: [{ error: { message: "tokens to keep is greater than the context length" } }],
  },
  "a proxy": { status: 413, raw: "<h1>Too large</h1>" },
};

for (const [name, reply] of Object.entries(OVERFLOWS)) {
  test(`an overflow is known for one: ${name}`, async (t) => {
    const { mm, server } = await startAgent(t, () => reply);
    await assertModelError(mm.prompt("Go"), "context_overflow", /./);
    assert.ok(server.requests.length <= 3, "the tries are bounded");
  });
}

test("an overflow is met by compacting, and the size that it names is kept to", async (t) => {
  let overflows = 0;
  const { mm } = await startAgent(t, ({ body }) => {
    const input = Math.ceil(JSON.stringify(body.messages).length / 4);
    if (input <= 4096) return { text: "Hi", usage: { input, output: 1 } };
    overflows += 1;
    return refusal(400, "Too long", { type: "exceed_context_size_error", n_ctx: 4096 });
  });
  const sessionId = await mm.newSession();
  for (let turn = 0; turn < 12; turn++) {
    assert.equal((await mm.prompt("word ".repeat(800), { sessionId })).text, "Hi");
  }
  assert.equal(overflows, 1);
});

test("a prompt that Ollama cut silently is an error that names the mend", async (t) => {
  const counting = (input) => ({ text: "Hi", usage: { input, output: 1 } });
  const { mm } = await startAgent(t, [counting(3010), counting(2048)], { provider: "ollama" });
  const prompt = "word ".repeat(3000);
  assert.equal((await mm.prompt(prompt)).text, "Hi");
  await assertModelError(mm.prompt(prompt), "context_overflow", /2048 tokens.*OLLAMA_CONTEXT_LENGTH/);
});

test("a session that runs out of credit keeps its tool's result for when there is more", async (t) => {
  const broke = refusal(400, "Your credit balance is too low", { type: "invalid_request_error" });
  const { mm, bodies } = await startAgent(t, [
    { calls: [{ name: "note", arguments: { text: "a" } }] },
    broke,
    "Done",
  ]);
  const sessionId = await mm.newSession();
  await assertModelError(mm.prompt("Go", { sessionId }), "rate_limit", /credit balance/);
  await mm.prompt("Again", { sessionId });
  assert.equal(bodies()[2].messages.find(({ role }) => role === "tool").content, "noted a");
});

const holdsPoison = ({ body }) => JSON.stringify(body.messages).includes("noted poison");
for (const [how, refused] of [
  ["rejects", refusal(400, "No")],
  ["declines", { events: [chunk({ refusal: "No" }, "stop")] }],
]) {
  test(`a session recovers from a result that the provider ${how}, behind a later prompt too`, async (t) => {
    const reply = (request, index) =>
      index === 0 ? { calls: [noteCall("poison")] } : holdsPoison(request) ? refused : "Fine";
    const { mm, bodies } = await startAgent(t, reply, { agent: { limits: { steps: 1 } } });
    const { sessionId } = await mm.prompt("Go");
    for (const prompt of ["One", "Two"]) await mm.prompt(prompt, { sessionId }).catch(() => {});
    assert.equal((await mm.prompt("Three", { sessionId })).text, "Fine");
    assert.match(JSON.stringify(bodies().at(-1).messages), /Go.*withheld.*Three/);
  });

  test(`session_start's context outlives a first prompt that the provider ${how}`, async (t) => {
    const hooks = { session_start: [{ run: "echo Rules" }] };
    const { mm, bodies } = await startAgent(t, [refused, "Fine", "Fine"], { agent: { hooks } });
    const sessionId = await mm.newSession();
    for (const prompt of ["One", "Two", "Three"]) await mm.prompt(prompt, { sessionId }).catch(() => {});
    assert.deepEqual(
      bodies()[2].messages.map(({ content }) => content),
      ["Two\nRules", "Fine", "Three"],
    );
  });
}
