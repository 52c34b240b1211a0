// What every store must do. `newStore(t)` resolves to the agent file's `store` for an empty one.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { calling, sh } from "./calls.js";
import { startModelServer } from "./model-server.js";
import { assertNoProcessLeft, scratch, startMm, until } from "./peer.js";

const echo = [{ echo: "conversation", repeat: true }];

export const reopen = (mm, sessionId, how = "resume") =>
  mm.request(`session/${how}`, { sessionId, cwd: mm.folder.dir, mcpServers: [] });

const listed = async (mm, params = {}) => (await mm.request("session/list", params)).sessions;

export function storeTests(newStore, options = {}) {
  const setUp = async (t, agent, script) =>
    scratch(t, { agent: { store: await newStore(t), ...agent }, script });

  test(
    "an answered turn survives kill -9, and an interrupted one loads as valid history",
    options,
    async (t) => {
      const model = await startModelServer(t, [
        { thought: "Hm", text: "One\0 \u2028 😀" },
        calling(sh("echo done"), sh("echo >> runs; sleep 600")),
        "Three",
      ]);
      const folder = await setUp(t, { model: model.model, tools: ["shell"], yolo: true });
      const first = await startMm(t, { folder });
      const { sessionId } = await first.prompt("first");
      const interrupted = first.prompt("second", { sessionId });
      await until(() => existsSync(folder.path("runs")));
      first.child.kill("SIGKILL");
      await assert.rejects(interrupted);
      await assertNoProcessLeft(folder);

      const second = await startMm(t, { folder });
      await reopen(second, sessionId, "load");
      const shown = second.frames.flatMap(({ params }) => params?.update.content ?? []);
      const texts = shown.map((item) => (item.content ?? item).text);
      assert.deepEqual(texts, [
        "first",
        "Hm",
        "One\0 \u2028 😀",
        "second",
        "done\n",
        "interrupted; may have run",
      ]);
      assert.equal((await second.prompt("third", { sessionId })).text, "Three");
      assert.match(JSON.stringify(model.requests[2].body), /first.*One.*second.*done.*may have run.*third/s);
      assert.equal(folder.read("runs"), "\n");
    },
  );

  test("two processes never have one session open", options, async (t) => {
    const folder = await setUp(t, {}, echo);
    const [a, b] = await Promise.all([startMm(t, { folder }), startMm(t, { folder })]);
    const { sessionId } = await a.prompt("1");
    await assert.rejects(reopen(b, sessionId), { kind: "busy" });
    await assert.rejects(b.request("session/delete", { sessionId }), { kind: "busy" });
    await a.request("session/close", { sessionId });
    const raced = await Promise.allSettled([reopen(a, sessionId), reopen(b, sessionId)]);
    assert.deepEqual(raced.map(({ status }) => status).sort(), ["fulfilled", "rejected"]);
    const winner = raced[0].status === "fulfilled" ? a : b;
    assert.equal((await winner.prompt("2", { sessionId })).text.trim(), "1\n2");
  });

  test(
    "many processes start on one empty store at once, and the list pages through all they saved",
    options,
    async (t) => {
      const folder = await setUp(t, {}, echo);
      const all = await Promise.all(Array.from({ length: 6 }, () => startMm(t, { folder })));
      const turns = await Promise.all(all.flatMap((mm) => Array.from({ length: 20 }, () => mm.prompt("Hi"))));
      const page = await all[0].request("session/list", {});
      const sessions = [...page.sessions, ...(await listed(all[0], { cursor: page.nextCursor }))];
      const ids = (items) => items.map((item) => item.sessionId).sort();
      assert.deepEqual(ids(sessions), ids(turns));
    },
  );

  test("an agent lists, loads and deletes only its own sessions", options, async (t) => {
    const store = await newStore(t);
    const folder = scratch(t, { agent: { store, name: "one" }, script: echo, files: { "sub/x": "" } });
    const mm = await startMm(t, { folder });
    const { sessionId } = await mm.prompt("A\ntitle");
    await mm.prompt("Unsaved", { sessionId: await mm.newSession({ _meta: { mm: { save: false } } }) });
    await mm.newSession();
    await mm.request("session/close", { sessionId });

    const env = { MM_HOME: folder.home };
    const other = await startMm(t, { agent: { store, name: "two" }, script: echo, env });
    assert.deepEqual(await listed(other), []);
    await assert.rejects(reopen(other, sessionId), { kind: "not_found" });
    await other.request("session/delete", { sessionId });

    assert.deepEqual(
      (await listed(mm)).map(({ title, cwd }) => [title, cwd]),
      [["A title", folder.dir]],
    );
    assert.deepEqual(await listed(mm, { cwd: folder.path("sub") }), []);
    await mm.request("session/delete", { sessionId });
    await assert.rejects(reopen(mm, sessionId), { kind: "not_found" });
  });
}
