// Two replicas behind nginx on one PostgreSQL. One is killed while every session is in a turn.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { appendFileSync, closeSync, openSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { Agent, ExitedError } from "mini-me";
import { listen } from "./support/listen.js";
import { startModelServer } from "./support/model-server.js";
import { metrics } from "./support/remote.js";
import { scratch, until } from "./support/scratch.js";
import { needs, startPostgres, startProxy } from "./support/servers.js";

const SESSIONS = 200;
/** Where a session waits for the kill. One that is `racing` does not wait, and is hit anywhere. */
const STAGES = ["before-call", "in-command", "in-function", "after-call", "racing"];

// A turn's prompt is its key, "SESSION.TURN.STAGE". It makes one call, which adds the key to the file `runs`.
const stageOf = (key) => key.split(".")[2];
const parameters = { type: "object", properties: { key: { type: "string" } } };
const command = {
  name: "command",
  parameters,
  run: 'case $ARG_KEY in *in-command) exec 3<gate;; *) exec 3</dev/null;; esac; echo "$ARG_KEY" >>runs; cat <&3',
};

test(
  "kill -9 of a replica loses no answered turn, and runs no call twice",
  needs("initdb", "nginx"),
  async (t) => {
    const folder = scratch(t, { files: { runs: "" } });
    const runs = () => folder.read("runs").split("\n").slice(0, -1);
    let release;
    const killed = new Promise((resolve) => (release = resolve));
    let killedAt = 0;
    let waiting = 0;
    const waitAt = (stage, key) => stageOf(key) === stage && ++waiting && killed;
    execFileSync("mkfifo", [folder.path("gate")]);
    const gate = openSync(folder.path("gate"), "r+");

    const seenByModel = new Map();
    const model = await startModelServer(t, async ({ body: { messages } }) => {
      const [key] = /\S+$/.exec(messages.findLast(({ role }) => role === "user").content);
      seenByModel.set(key, messages);
      if (messages.at(-1).role === "tool") {
        await waitAt("after-call", key);
        return `Answer ${key}`;
      }
      await waitAt("before-call", key);
      const name = ["in-function", "racing"].includes(stageOf(key)) ? "function" : "command";
      return { calls: [{ name, arguments: { key } }] };
    });
    const hostFunction = {
      name: "function",
      description: "Runs in the client.",
      parameters,
      async run({ key }) {
        appendFileSync(folder.path("runs"), `${key}\n`);
        await waitAt("in-function", key);
      },
    };

    const postgres = await startPostgres();
    folder.defer(postgres.remove);
    const { url: DATABASE_URL, sql } = postgres.newDatabase();
    const definition = { name: "shared", store: "${DATABASE_URL}", yolo: true, tools: [command] };
    folder.populate({ agent: { ...definition, model: { ...model.model, concurrency: SESSIONS } } });
    const victim = await listen(folder, { env: { DATABASE_URL } });
    const survivor = await listen(folder, { env: { DATABASE_URL }, token: victim.token });
    const proxy = await startProxy(folder, [victim, survivor]);
    const ca = readFileSync(proxy.ca, "utf8");
    const connect = async () => {
      const agent = await Agent.connect(proxy.url, { token: victim.token, ca, tools: [hostFunction] });
      folder.defer(() => agent.close());
      return agent;
    };

    let ready = 0;
    let start;
    const allReady = new Promise((resolve) => (start = resolve));
    async function client(index) {
      const stage = STAGES[index % STAGES.length];
      const record = { index, stage, answered: [] };
      let session = await (await connect()).newSession();
      let turns = 0;
      const turn = async (at) => {
        const key = `${index}.${++turns}.${at}`;
        assert.equal((await session.run(key)).text, `Answer ${key}`);
        record.answered.push(key);
      };
      await turn("first");
      if (++ready === SESSIONS) start();
      await allReady;
      try {
        do await turn(stage);
        while (!killedAt);
        // A racing turn can end between the signal and the death.
        await killed;
        if (stage === "racing") await turn(stage);
      } catch (error) {
        assert.ok(error instanceof ExitedError && error.kind === "exited", error);
        const agent = await connect();
        const unlessBusy = (error) => assert.equal(error.kind, "busy", error);
        session = await until(() => agent.resumeSession(session.id).catch(unlessBusy));
        record.resumedMs = performance.now() - killedAt;
      }
      await turn("last");
      return record;
    }

    const finished = Promise.all(Array.from({ length: SESSIONS }, (_, index) => client(index)));
    const inCommands = () => runs().filter((key) => stageOf(key) === "in-command").length;
    await Promise.race([finished, allReady]);
    const { mm_sessions: onVictim } = await metrics(victim);
    await until(() => waiting + inCommands() === SESSIONS - SESSIONS / STAGES.length);
    killedAt = performance.now();
    await victim.kill();
    closeSync(gate);
    release();
    const records = await finished;

    const moved = records.filter((record) => record.resumedMs);
    assert.equal(moved.length, onVictim);
    assert.deepEqual(new Set(moved.map(({ stage }) => stage)), new Set(STAGES));
    assert.equal((await metrics(survivor)).mm_sessions, SESSIONS);
    assert.equal(sql("SELECT count(*), count(DISTINCT holder) FROM mm_sessions"), `${SESSIONS}|1`);

    const ran = runs();
    assert.equal(new Set(ran).size, ran.length, "a call ran twice");
    for (const { index, stage, answered, resumedMs } of records) {
      const history = seenByModel.get(answered.at(-1));
      const answers = history.flatMap(({ content }) => /^Answer (\S+)$/.exec(content)?.[1] ?? []);
      // A turn may be saved, and its response lost with the replica.
      assert.deepEqual(
        answers.filter((key) => answered.includes(key)),
        answered.slice(0, -1),
      );
      const calls = history.flatMap(({ tool_calls: made = [] }) => made);
      const known = calls.map((call) => JSON.parse(call.function.arguments).key);
      const unknown = ran.filter((key) => key.startsWith(`${index}.`) && !known.includes(key));
      assert.deepEqual(unknown, [], "a call ran that the model does not know of");
      assert.deepEqual(
        answered.filter((key) => !ran.includes(key)),
        [],
      );
      if (stage !== "racing") {
        const isInterrupted = history.some(({ content }) => content === "interrupted; may have run");
        assert.equal(isInterrupted, resumedMs !== undefined && stage.startsWith("in-"));
      }
    }

    const times = moved.map(({ resumedMs }) => Math.round(resumedMs)).sort((a, b) => a - b);
    t.diagnostic(
      `${moved.length} of ${SESSIONS} sessions moved, resumed ${times[times.length >> 1]} ms after the kill ` +
        `(median; at most ${times.at(-1)}); ${records.flatMap(({ answered }) => answered).length} turns answered; ` +
        `${ran.length} calls run; ${sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'mm'")} ` +
        "database connections",
    );
  },
);
