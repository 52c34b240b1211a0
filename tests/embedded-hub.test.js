// Downloads for the embedded engine, from a hub of the test's own.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { asFolder, asGguf } from "./support/embedded-files.js";
import { REPO, sendWhole, startHub } from "./support/embedded-hub.js";
import { puppetModel } from "./support/embedded-tiny.js";
import { assertModelError } from "./support/model-agent.js";
import { runMm, scratch, startMm, until } from "./support/peer.js";

const saying = (words) => puppetModel([["<|go|>", words, "<|im_end|>"]], "<|go|>");
const FILES = asFolder(saying("Hello."));
const PART = 100_000;

const start = (t, hub, { name = REPO, env, folder } = {}) =>
  startMm(t, { agent: { model: `embedded/${name}` }, env: { ...hub.env, ...env }, folder });
const assertGreets = async (mm) => assert.equal((await mm.prompt("Hi")).text, "Hello.");

/** Sends the start of the file, and then nothing. */
const stall = (response, bytes, from) =>
  response
    .writeHead(from ? 206 : 200, { "content-length": bytes.length - from })
    .write(bytes.subarray(from, PART));

function untilPartSaved({ folder }) {
  const blobs = join(folder.home, ".cache/huggingface/hub/models--tests--tiny/blobs");
  const isPart = (name) => statSync(join(blobs, name), { throwIfNoEntry: false })?.size === PART;
  return until(() => existsSync(blobs) && readdirSync(blobs).some(isPart), "part of the weights");
}

test("a model is downloaded at its first request, with progress, and only once", async (t) => {
  const hub = await startHub(t, { ...FILES, "training.bin": Buffer.alloc(9) });
  const mm = await start(t, hub);
  await mm.newSession();
  assert.deepEqual(hub.requests, []);
  await Promise.all([assertGreets(mm), assertGreets(mm)]);
  await mm.close();
  assert.match(mm.stderr, /Downloading tests\/tiny[^]*Quantising tests\/tiny/);
  assert.deepEqual(hub.downloads, [{ name: "model.safetensors", from: 0, authorization: undefined }]);

  hub.requests.length = 0;
  await assertGreets(await start(t, hub, { folder: mm.folder }));
  assert.deepEqual(hub.requests, []);
});

test("processes that pull at once share one download, in the cache that the variables name", async (t) => {
  for (const [variable, below] of Object.entries({
    HF_HUB_CACHE: "",
    HF_HOME: "hub",
    XDG_CACHE_HOME: "huggingface/hub",
  })) {
    const [hub, folder] = [await startHub(t, FILES), scratch(t)];
    const env = { ...hub.env, [variable]: folder.path("cache") };
    const pull = () => runMm(t, ["-pull", "-model", `embedded/${REPO}`], { folder, env });
    for (const { status, stderr } of await Promise.all([pull(), pull(), pull()]))
      assert.equal(status, 0, stderr);
    assert.equal(hub.downloads.length, 1);
    assert.ok(existsSync(folder.path("cache", below, "models--tests--tiny/refs/main")));
  }
});

test("the token goes to the hub, and not to where it redirects", async (t) => {
  const hub = await startHub(t, FILES, { token: "test-token" });
  await assertModelError((await start(t, hub)).prompt("Hi"), "auth", /HF_TOKEN/, 401);
  await assertGreets(await start(t, hub, { env: { HF_TOKEN: "test-token" } }));
  assert.equal(hub.downloads[0].authorization, undefined);
});

test("a download that keeps breaking goes on from where it broke", async (t) => {
  const hub = await startHub(t, FILES);
  hub.send = (response, bytes, from) => sendWhole(response, bytes.subarray(0, from + PART), from);
  await assertGreets(await start(t, hub));
  const starts = hub.downloads.map(({ from }) => from);
  assert.deepEqual(starts, [0, PART, 2 * PART, 3 * PART]);
});

const BREAKS = {
  "wrong bytes": [
    (response, bytes) => response.end(Buffer.from(bytes).fill(1, PART, PART + 1)),
    "stream",
    /damaged/,
  ],
  "too many bytes": [
    (response, bytes) => response.end(Buffer.concat([Buffer.alloc(9), bytes])),
    "stream",
    /damaged/,
  ],
  "a file that ends early": [
    (response, bytes) => response.end(bytes.subarray(0, PART)),
    "connection",
    /ended early/,
  ],
  "a closed connection": [(response) => response.destroy(), "connection", /downloading model.safetensors/],
  "a server error": [(response) => response.writeHead(500).end("Oops"), "server", /500/],
};

for (const [name, [send, cause, words]] of Object.entries(BREAKS)) {
  test(`a download with ${name} fails, and the next one succeeds`, async (t) => {
    const hub = Object.assign(await startHub(t, FILES), { send });
    const mm = await start(t, hub);
    await assertModelError(mm.prompt("Hi"), cause, words);
    hub.send = sendWhole;
    await assertGreets(mm);
  });
}

test("a hub that falls silent is a time-out", async (t) => {
  const hub = Object.assign(await startHub(t, FILES), { send: stall });
  const mm = await start(t, hub, { env: { HF_HUB_DOWNLOAD_TIMEOUT: "1" } });
  await assertModelError(mm.prompt("Hi"), "timeout", /silent for 1s/);
});

test("a cancel hangs up, and the next request resumes the download", async (t) => {
  const hub = await startHub(t, FILES);
  let hungUp;
  hub.send = (response, ...rest) => {
    hungUp = once(response, "close");
    stall(response, ...rest);
  };
  const mm = await start(t, hub, { env: { HF_HUB_DOWNLOAD_TIMEOUT: "9999" } });
  const sessionId = await mm.newSession();
  const turn = mm.prompt("Hi", { sessionId });
  await untilPartSaved(mm);
  mm.notify("session/cancel", { sessionId });
  assert.equal((await turn).stopReason, "cancelled");
  hub.send = sendWhole;
  await assertGreets(mm);
  await hungUp;
  assert.equal(hub.downloads[1].from, PART);
});

for (const [name, end] of Object.entries({
  killed: (mm) => mm.child.kill("SIGKILL"),
  closed: (mm) => mm.close(),
})) {
  test(`an mm that is ${name} during a download leaves a cache that the next one completes`, async (t) => {
    const hub = Object.assign(await startHub(t, FILES), { send: stall });
    const mm = await start(t, hub, { env: { HF_HUB_DOWNLOAD_TIMEOUT: "9999" } });
    const turn = mm.prompt("Hi").catch(() => {});
    await untilPartSaved(mm);
    await Promise.all([end(mm), mm.exited, turn]);
    assert.doesNotMatch(mm.stderr, /panicked/);

    const offline = await start(t, hub, { folder: mm.folder, env: { HF_HUB_OFFLINE: "1" } });
    await assertModelError(offline.prompt("Hi"), "not_found", /not cached/);
    hub.send = (response, bytes) => response.end(bytes); // Some servers ignore a range.
    await assertGreets(await start(t, hub, { folder: mm.folder }));
  });
}

test("a tag picks a GGUF file, and Q8_0 is the default", async (t) => {
  const tags = ["BF16", "F16", "Q8_0"];
  const hub = await startHub(
    t,
    Object.fromEntries(tags.map((tag) => [`tiny-${tag}.gguf`, asGguf(saying(tag))])),
  );
  const [folder, ask] = [scratch(t), async (name) => (await start(t, hub, { name, folder })).prompt("Hi")];
  assert.equal((await ask(`${REPO}:f16`)).text, "F16");
  assert.equal((await ask(REPO)).text, "Q8_0");
  await assertModelError(ask(`${REPO}:Q3`), "config", /tiny-BF16.gguf, tiny-F16.gguf, tiny-Q8_0.gguf/);
});

test("a model that is absent or cannot run costs no download", async (t) => {
  const hub = await startHub(t, { ...FILES, "config.json": '{"model_type": "bert"}' });
  await assertModelError((await start(t, hub)).prompt("Hi"), "config", /"bert" is not supported/);
  const absent = await start(t, hub, { name: "tests/absent" });
  await assertModelError(absent.prompt("Hi"), "not_found", /embedded\/tests\/absent.*404/, 404);
  assert.deepEqual(hub.downloads, []);
});
