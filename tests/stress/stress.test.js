// Kills and stalls each party at seeded moments, and fills the disk. Whatever happens: no hang, no process left,
// no answered turn lost, no call run twice, and no history that the strict test double for the model refuses.
// `make test-stress` runs it in a mount namespace of its own, where the store gets a small disk.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { calling, sh } from "../support/calls.js";
import { startModelServer } from "../support/model-server.js";
import { assertNoProcessLeft, processesOf, ROOT, scratch, startMm } from "../support/peer.js";
import { seeded } from "../support/random.js";
import { reopen } from "../support/store-tests.js";

const [ROUNDS, SEED] = [Number(process.env.ROUNDS), Number(process.env.SEED)];
const LANES = 3;
const ROUNDS_PER_SESSION = 10;
const DISK_BYTES = 32 << 20;

/** Signals the lane's process whose command holds `mark`, as soon as there is one. */
const signal = (mark, name) => async (round) => {
  for (; !round.isOver; await sleep(2)) {
    const victim = processesOf(round.folder).find(({ command }) => command.includes(mark));
    try {
      if (victim) return process.kill(victim.pid, name);
    } catch {
      // It ended first; wait for the next.
    }
  }
};

/** Each resolves to true if it struck while the turn ran. */
const FAULTS = {
  "model killed": (round) => round.breakModel("reset"),
  "model stalled": (round) => round.breakModel("hang"),
  "MCP server killed": signal("awkward-mcp", "SIGKILL"),
  "MCP server stalled": signal("awkward-mcp", "SIGSTOP"),
  "tool killed": signal(">> runs", "SIGKILL"),
  "tool stalled": signal(">> runs", "SIGSTOP"),
  "hook killed": signal("the-hook", "SIGKILL"),
  "hook stalled": signal("the-hook", "SIGSTOP"),
  "client killed": ({ mm }) => [mm.child.stdin, mm.child.stdout].every((pipe) => pipe.destroy()),
  "client stalled": ({ mm }) => Boolean(mm.child.stdout.pause()),
  "mm killed": ({ mm }) => mm.child.kill("SIGKILL"),
  "mm stalled": ({ mm }) => mm.child.kill("SIGSTOP"),
  "disk full": ({ filler }) => {
    assert.throws(() => writeFileSync(filler, Buffer.alloc(DISK_BYTES)), { code: "ENOSPC" });
    return true;
  },
};

class Lane {
  answered = new Map();
  #calls = 0;
  #modelFault;

  constructor(t, number, home, tally) {
    this.random = seeded(SEED * LANES + number + 1);
    Object.assign(this, { t, home, tally, filler: `${home}/filler-${number}` });
  }

  async setUp() {
    const server = await startModelServer(this.t, (request) => this.#reply(request));
    const hook = [{ run: "sleep 0.02; : the-hook" }];
    const agent = {
      model: server.model,
      yolo: true,
      tools: ["shell"],
      mcp: { s: { command: "node", args: [`${ROOT}/tests/support/awkward-mcp-server.js`] } },
      hooks: { pre_tool_use: hook, stop: hook },
    };
    this.folder = scratch(this.t, { agent, files: { runs: "" } });
  }

  #reply({ body }) {
    const fault = this.#modelFault;
    this.#modelFault = undefined;
    if (fault) return fault();
    if (body.messages.at(-1).role === "tool") return { text: Array(500).fill("word ") };
    return calling(sh(`echo ${++this.#calls} >> runs; sleep 0.03`), ["s__a_b"]);
  }

  start() {
    return startMm(this.t, { folder: this.folder, env: { MM_HOME: this.home } });
  }

  async round(number, name) {
    const mm = await this.start();
    const round = { mm, folder: this.folder, filler: this.filler, isOver: false };
    let modelWasBroken = false;
    round.breakModel = async (end) => {
      this.#modelFault = () => ((modelWasBroken = true), { text: ["Half", " a"], end });
      while (!round.isOver && !modelWasBroken) await sleep(2);
      this.#modelFault = undefined;
      return modelWasBroken;
    };
    // The fault comes after this many frames and this long, and the cancel this much later.
    const [frames, delay, patience] = [this.random(4), this.random(20), 100 + this.random(600)];
    const from = mm.frames.length;
    const turn = this.#turn(mm, number).finally(() => (round.isOver = true));
    const trouble = async () => {
      while (!round.isOver && mm.frames.length <= from + frames) await sleep(1);
      await sleep(delay);
      const struck = round.isOver ? undefined : FAULTS[name](round);
      await Promise.race([turn, sleep(patience)]);
      mm.child.kill("SIGCONT");
      mm.child.stdout.resume();
      mm.notify("session/cancel", { sessionId: this.sessionId });
      if (await struck) this.tally(name);
    };
    this.tally((await Promise.all([turn, trouble()]))[0]);
    const { status, signal } = await mm.close();
    rmSync(this.filler, { force: true });
    assert.deepEqual(
      [status, signal],
      signal && name === "mm killed" ? [null, "SIGKILL"] : [0, null],
      mm.stderr,
    );
    assert.doesNotMatch(mm.stderr, /panicked/);
    await assertNoProcessLeft(this.folder);
  }

  /** Resolves to how the turn ended. Only a hang or an error that no fault explains is a failure. */
  async #turn(mm, number) {
    try {
      if (this.sessionId && this.random(ROUNDS_PER_SESSION) > 0) await reopen(mm, this.sessionId);
      else this.answered.set((this.sessionId = await mm.newSession()), []);
      const { stopReason } = await mm.prompt(`round ${number}`, { sessionId: this.sessionId });
      this.answered.get(this.sessionId).push([`round ${number}`, stopReason]);
      return stopReason;
    } catch (error) {
      if (["model", "mcp", "store"].includes(error.kind)) return `${error.kind} error`;
      if (error.message.startsWith("mm exited")) return "no response";
      throw error;
    }
  }

  async verify() {
    const runs = this.folder.read("runs").split("\n");
    assert.equal(new Set(runs).size, runs.length, "a call ran twice");
    const mm = await this.start();
    for (const [sessionId, turns] of this.answered) {
      const from = mm.frames.length;
      await reopen(mm, sessionId, "load");
      const replay = mm.frames.slice(from).map(({ params }) => params?.update.content?.text ?? "");
      for (const [prompt] of turns.filter(([, stopReason]) => stopReason === "end_turn")) {
        assert.match(replay.join("|"), new RegExp(`${prompt}\\|+(word ){500}`), `${prompt} was lost`);
      }
      assert.equal((await mm.prompt("And now?", { sessionId })).stopReason, "end_turn");
      await mm.request("session/close", { sessionId });
    }
  }
}

test(`${ROUNDS} rounds of faults, from seed ${SEED}`, async (t) => {
  const disk = scratch(t);
  const home = disk.path("small");
  mkdirSync(home);
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${DISK_BYTES}`, "tmpfs", home]);
  disk.defer(() => execFileSync("umount", ["--lazy", home]));

  const counts = {};
  const tally = (what) => (counts[what] = (counts[what] ?? 0) + 1);
  const lanes = Array.from({ length: LANES }, (_, number) => new Lane(t, number, home, tally));
  const names = Object.keys(FAULTS);
  const play = async (lane, first) => {
    await lane.setUp();
    for (let number = first; number < ROUNDS; number += LANES) {
      const name = names[number % names.length];
      await lane
        .round(number, name)
        .catch((cause) => Promise.reject(new Error(`round ${number}, ${name}`, { cause })));
    }
  };
  await Promise.all(lanes.map(play));
  await Promise.all(lanes.map((lane) => lane.verify()));

  t.diagnostic(JSON.stringify(counts, Object.keys(counts).sort()));
  assert.ok(names.filter((name) => counts[name]).length > names.length / 2, "most kinds of fault struck");
});
