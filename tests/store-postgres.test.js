// The PostgreSQL store, on a real PostgreSQL.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { after, before, test } from "node:test";
import { calling, sh } from "./support/calls.js";
import { startModelServer } from "./support/model-server.js";
import { scratch, startMm, until } from "./support/peer.js";
import { makeCertificates, needs, startPostgres } from "./support/servers.js";
import { reopen, storeTests } from "./support/store-tests.js";

const options = needs("initdb");
const echo = [{ echo: "conversation", repeat: true }];
const OURS = "FROM pg_stat_activity WHERE application_name = 'mm' AND datname = current_database()";

let postgres;
before(async () => (postgres = options.skip ? undefined : await startPostgres()));
after(() => postgres?.remove());

const on = (t, store, more) => startMm(t, { agent: { name: "shared", store }, script: echo, ...more });

storeTests(() => postgres.newDatabase().url, options);

test("sslrootcert turns TLS on, and the certificate is always verified", options, async (t) => {
  const { url, sql } = postgres.newDatabase();
  const stranger = makeCertificates(scratch(t));
  const isEncrypted = async (query, env) => {
    const mm = await on(t, `${url}?${query}`, { env });
    await mm.prompt("Hi");
    const used = sql(`SELECT DISTINCT ssl FROM pg_stat_ssl WHERE pid IN (SELECT pid ${OURS})`);
    await mm.close();
    await until(() => sql(`SELECT count(*) ${OURS}`) === "0");
    return used;
  };
  assert.equal(await isEncrypted(""), "f");
  assert.equal(await isEncrypted(`sslmode=disable&sslrootcert=${postgres.ca}`), "f");
  assert.equal(await isEncrypted(`sslrootcert=${postgres.ca}`), "t");
  assert.equal(await isEncrypted("sslmode=verify-full", { SSL_CERT_FILE: postgres.ca }), "t");

  for (const [store, message] of [
    [`${url}?sslmode=require&sslrootcert=${stranger}`, /certificate/],
    [`${url}?sslmode=require`, /certificate/],
    [
      `${url.replace("127.0.0.1", "localhost")}?hostaddr=127.0.0.1&sslrootcert=${postgres.ca}`,
      /not valid for/,
    ],
    [`${url}?sslrootcert=missing.pem`, /missing\.pem/],
    [`${url}?sslmode=always`, /sslmode must be/],
  ]) {
    const mm = await on(t, store, { env: { SSL_CERT_FILE: stranger } });
    await assert.rejects(mm.newSession(), { kind: "store", message });
  }
});

test("a wrong password is named as the cause, and never shown", options, async (t) => {
  const mm = await on(t, postgres.newDatabase().url.replace(postgres.password, "hunter2"));
  await assert.rejects(mm.newSession(), { kind: "store", message: /password authentication failed/ });
  assert.doesNotMatch(JSON.stringify(mm.frames) + mm.stderr, /hunter2/);
});

test("a hundred open sessions share a pool and one lock", options, async (t) => {
  const { url, sql } = postgres.newDatabase();
  const mm = await on(t, url);
  await Promise.all(Array.from({ length: 100 }, () => mm.prompt("Hi")));
  assert.equal(sql("SELECT count(*) FROM mm_sessions WHERE lease IS NOT NULL"), "100");
  assert.match(sql(`SELECT count(*) ${OURS}`), /^[2-9]$/);
  assert.equal(
    sql(`SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid IN (SELECT pid ${OURS})`),
    "1",
  );
});

test("a store in a newer format is refused and left alone", options, async (t) => {
  const { url, sql } = postgres.newDatabase();
  await (await on(t, url)).prompt("Hi");
  sql("UPDATE mm_format SET version = 99");
  await assert.rejects((await on(t, url)).newSession(), { kind: "store", message: /format 99.*upgrade mm/ });
  assert.equal(sql("SELECT version, (SELECT count(*) FROM mm_sessions) FROM mm_format"), "99|1");
});

test("an id that PostgreSQL cannot hold is not found, and harms nothing", options, async (t) => {
  const mm = await on(t, postgres.newDatabase().url);
  for (const id of ["a\0b", "'; DROP TABLE mm_entries; --"]) {
    await assert.rejects(reopen(mm, id), { kind: "not_found" });
  }
  assert.equal((await mm.prompt("Hi")).text, "Hi");
});

test("a process that has lost a session can neither append to it nor run its calls", options, async (t) => {
  const { url, sql } = postgres.newDatabase();
  let reply;
  const model = await startModelServer(t, ["One", () => new Promise((resolve) => (reply = resolve))]);
  const agent = { name: "shared", store: url, model: model.model, tools: ["shell"], yolo: true };
  const [loser, winner] = [await startMm(t, { agent }), await on(t, url)];
  const { sessionId } = await loser.prompt("1");
  const turn = loser.prompt("2", { sessionId });
  await until(() => reply);

  sql(`SELECT pg_terminate_backend(pid) ${OURS}`);
  await until(() => sql(`SELECT count(*) ${OURS}`) === "0");
  await reopen(winner, sessionId);
  reply(calling(sh("touch ran")));
  await assert.rejects(turn, { kind: "busy" });
  assert.ok(!existsSync(loser.folder.path("ran")));
  await assert.rejects(loser.prompt("lost", { sessionId }), { kind: "busy" });

  await loser.request("session/close", { sessionId });
  await assert.rejects(reopen(loser, sessionId), { kind: "busy" });
  assert.match((await winner.prompt("3", { sessionId })).text, /^1\s+2\s+3$/);
  assert.equal(sql("SELECT count(*) FROM mm_entries WHERE entry ~ 'touch ran|lost'"), "0");
});

test("the lock's connection is exempt from the database's idle time-out", options, async (t) => {
  const { url, sql } = postgres.newDatabase();
  const holder = await on(t, `${url}?options=-c%20idle_session_timeout%3D2s`);
  const { sessionId } = await holder.prompt("1");
  await until(() => Number(sql(`SELECT count(*) ${OURS}`)) <= 1);
  await assert.rejects(reopen(await on(t, url), sessionId), { kind: "busy" });
});

test("while the database is down turns fail, and once it is back they go on", options, async (t) => {
  const { url } = postgres.newDatabase();
  t.after(() => postgres.start());
  let reply;
  const model = await startModelServer(t, ["One", "Other", () => new Promise((it) => (reply = it)), "Three"]);
  const mm = await startMm(t, { agent: { name: "shared", store: url, model: model.model } });
  const { sessionId } = await mm.prompt("1");
  const closed = (await mm.prompt("other")).sessionId;
  const turn = mm.prompt("2", { sessionId });
  await until(() => reply);

  await postgres.crash();
  reply("Two");
  const down = { kind: "store", message: /PostgreSQL/ };
  await assert.rejects(turn, down);
  await assert.rejects(mm.prompt("again", { sessionId: closed }), down);
  await assert.rejects(mm.newSession(), down);
  await assert.rejects(mm.request("session/list", {}), down);
  await mm.request("session/close", { sessionId: closed });
  assert.equal(model.requests.length, 3);

  await postgres.start();
  assert.equal((await mm.prompt("3", { sessionId })).text, "Three");
  const other = await on(t, url);
  await assert.rejects(reopen(other, sessionId), { kind: "busy" });
  await reopen(other, closed);
  await mm.close();
  await reopen(other, sessionId);
  assert.match((await other.prompt("4", { sessionId })).text, /^1\s+2\s+3\s+4$/);
});
