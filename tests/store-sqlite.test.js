// The default store.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { test } from "node:test";
import { startModelServer } from "./support/model-server.js";
import { startMm } from "./support/peer.js";
import { storeTests } from "./support/store-tests.js";

storeTests(() => "sqlite");

const script = [{ text: "Fine", repeat: true }];
const filesIn = (folder) =>
  readdirSync(`${folder.home}/sessions`).map((name) => `${folder.home}/sessions/${name}`);
const everything = (folder) =>
  filesIn(folder)
    .map((path) => readFileSync(path, "latin1"))
    .join("");

test("its files are private, hold no key, and forget a deleted session", async (t) => {
  const model = { ...(await startModelServer(t, ["Fine"])).model, api_key: "s3cret" };
  const mm = await startMm(t, { initialize: { _meta: { mm: { agent: { model } } } } });
  const { sessionId } = await mm.prompt("a confidence");
  for (const path of filesIn(mm.folder)) assert.equal(statSync(path).mode & 0o777, 0o600, path);
  assert.match(everything(mm.folder), /a confidence/);
  await mm.request("session/delete", { sessionId });
  assert.doesNotMatch(everything(mm.folder), /s3cret|a confidence/);
});

test("a store from a newer version is refused untouched", async (t) => {
  const first = await startMm(t, { script });
  await first.prompt("Hi");
  await first.close();
  const { folder } = first;
  const path = `${folder.home}/sessions/sessions.db`;
  const bump =
    "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA user_version = 99'); db.close()";
  execFileSync("python3", ["-c", bump, path]);
  const before = readFileSync(path);
  const second = await startMm(t, { folder });
  await assert.rejects(second.newSession(), { kind: "store", message: /format 99.*upgrade/ });
  await second.close();
  assert.deepEqual(readFileSync(path), before);
});

test("store: none keeps nothing and advertises nothing", async (t) => {
  const mm = await startMm(t, { agent: { store: "none" }, script });
  await mm.prompt("Hi");
  const { loadSession, sessionCapabilities } = mm.initialized.agentCapabilities;
  assert.deepEqual(
    [loadSession, sessionCapabilities.list, readdirSync(mm.folder.home)],
    [false, undefined, []],
  );
});

test("a step in a long session writes no more than one in a short session", async (t) => {
  const mm = await startMm(t, { script });
  const sessionId = await mm.newSession();
  const logged = () => statSync(`${mm.folder.home}/sessions/sessions.db-wal`).size;
  const cost = async (prompt) => {
    const before = logged();
    await mm.prompt(prompt, { sessionId });
    return logged() - before;
  };
  const early = await cost("Hi");
  assert.ok((await cost("x".repeat(1 << 20))) > 1 << 20);
  assert.ok((await cost("Hi")) <= early * 2);
});

test("a process leaves a short log for the next one to read, and all that it saved", async (t) => {
  const first = await startMm(t, { script });
  const { sessionId } = await first.prompt("x".repeat(1 << 20));
  await first.close();
  const { folder } = first;
  assert.ok(statSync(`${folder.home}/sessions/sessions.db-wal`).size < 8 << 10);
  const second = await startMm(t, { folder });
  await second.request("session/load", { sessionId, cwd: folder.dir, mcpServers: [] });
  const said = second.frames.flatMap((frame) => frame.params?.update?.content.text.length ?? []);
  assert.deepEqual(said, [1 << 20, "Fine".length]);
});
