// The six clients, each through its public API. Prints medians; arguments choose among the clients. It needs Linux.
//
// Each client has a program that takes FILE PROMPT WORDS CALLS. It starts an agent with the function `noop`, streams
// the prompt and prints "text" at the first text. It fails unless WORDS words came and CALLS calls were answered. Then
// it prints the number of text events, and closes the agent once its stdin ends.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { ROOT } from "../tests/support/scratch.js";
import { median, setUp, timed, times } from "./subject.js";

const { BENCH_BUILDS, BENCH_NU, BENCH_PYTHON, BENCH_ROUNDS = 5, BENCH_SWIFT_HOME, MM_BIN } = process.env;
const CALLS = 40;
const TICKS_A_SECOND = Number(execFileSync("getconf", ["CLK_TCK"]));

// `evaluate` runs the source that follows it. `deltas` are enough to take many ticks of the kernel's CPU clock.
const CLIENTS = {
  nodejs: {
    name: "Node.js",
    program: [process.execPath, "sdk/nodejs/bench/main.js"],
    evaluate: [process.execPath, "--input-type=module", "-e"],
    imports: 'import "mini-me"',
    target: 1,
  },
  python: {
    name: "Python",
    program: [BENCH_PYTHON, "sdk/python/bench/main.py"],
    evaluate: [BENCH_PYTHON, "-c"],
    imports: "from minime import Agent, tool",
    target: 1,
  },
  go: { name: "Go", program: [`${BENCH_BUILDS}/go`], target: 1 },
  rust: { name: "Rust", program: [`${BENCH_BUILDS}/rust/release/examples/bench`], target: 1 },
  swift: {
    name: "Swift",
    program: ["sdk/swift/toolchain.sh", BENCH_SWIFT_HOME, "run", `${BENCH_SWIFT_HOME}/bench/release/Bench`],
  },
  nushell: {
    name: "Nushell",
    program: [BENCH_NU, "--no-config-file", "sdk/nushell/bench/main.nu"],
    evaluate: [BENCH_NU, "--no-config-file", "-c"],
    imports: "use sdk/nushell/minime.nu",
    deltas: 5000,
  },
};

const { file, mm, stop } = await setUp();

function launch([program, ...args], env) {
  const child = spawn(program, args, {
    cwd: ROOT,
    env: { ...mm.env, MM_BIN, PYTHONPATH: "sdk/python/src", ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const ended = once(child, "close").then(([status]) => assert.equal(status, 0, `${program} failed`));
  return { child, ended };
}

/** The processor time of a process without its children, in microseconds. Threads that have ended count too. */
function cpu(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ").slice(11);
  return ((Number(user) + Number(system)) * 1e6) / TICKS_A_SECOND;
}

async function run({ program }, kind, { words = 1, calls = 0, env } = {}) {
  const start = performance.now();
  const { child, ended } = launch([...program, file, `bench:${kind}`, words, calls], env);
  const result = {};
  createInterface(child.stdout).on("line", (line) => {
    if (line === "text") return (result.firstText = performance.now() - start);
    Object.assign(result, { events: Number(line), cpu: cpu(child.pid) });
    child.stdin.end();
  });
  await ended;
  return result;
}

/** What a program that only imports the client takes, beyond an empty one. */
async function importTime({ evaluate, imports }) {
  const took = (source) => timed(() => launch([...evaluate, source]).ended);
  return (await took(imports)) - (await took("0"));
}

const firstText = async (client) => (await run(client, "one")).firstText;

/** What a long stream costs the client's process, beyond a stream of one. */
async function cpuPerEvent(client) {
  const words = client.deltas ?? 200_000;
  const [short, long] = [await run(client, "one"), await run(client, `stream ${words}`, { words })];
  assert.equal(long.events, words, "each delta is one event");
  return (long.cpu - short.cpu) / (long.events - short.events);
}

/** The median of one turn's calls, which `tap.js` times in mm's place at the end of the client's pipes. */
async function roundTrip(client) {
  const env = { MM_BIN: join(ROOT, "bench/tap.js"), TAP_MM: MM_BIN, TAP_TIMES: join(mm.dir, "times.json") };
  await run(client, `call ${CALLS}`, { calls: CALLS, env });
  const took = JSON.parse(readFileSync(env.TAP_TIMES));
  rmSync(env.TAP_TIMES);
  assert.equal(took.length, CALLS);
  return median(took);
}

const show = (value, unit) => `${Number(value.toPrecision(3))} ${unit}`;

console.log("| Client | Import | Start to first text | CPU per event | Function round trip | Its target |");
console.log("|---|--:|--:|--:|--:|--:|");
for (const key of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(CLIENTS)) {
  const client = CLIENTS[key] ?? assert.fail(`${key} is none of ${Object.keys(CLIENTS).join(", ")}`);
  const measure = async (work, each = 1) => median(await times(BENCH_ROUNDS * each, () => work(client)));
  // Once beforehand, so that it finds its files in memory and its bytecode compiled.
  await firstText(client);
  const trip = await measure(roundTrip);
  const cells = [
    client.name,
    client.imports ? show(await measure(importTime, 5), "ms") : "",
    show(await measure(firstText, 5), "ms"),
    show(await measure(cpuPerEvent), "µs"),
    show(trip, "ms"),
    client.target ? `${client.target} ms${trip < client.target ? "" : ", missed"}` : "",
  ];
  console.log(`| ${cells.join(" | ")} |`);
}
stop();
