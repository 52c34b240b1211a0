// mm and goose on the same work, in turns. Prints medians and ratios; with a path, also draws them there.
import { copyFileSync, writeFileSync } from "node:fs";
import { chart } from "./chart.js";
import { median, Running, setUp, timed, times } from "./subject.js";

const DELTAS = 20_000;

/** Runs `work` on a process that has answered once. */
const warm = (subject, work) =>
  Running.with(subject, async (agent) => {
    const session = await agent.session();
    await agent.prompt(session);
    return work(agent, session);
  });

function firstText(subject) {
  const start = performance.now();
  let took;
  const onText = () => (took = performance.now() - start);
  return Running.with(subject, async (agent) => {
    await agent.prompt(await agent.session(), "one", { onText });
    return took;
  });
}

const warmTurn = async (agent, session) => median(await times(50, () => timed(() => agent.prompt(session))));

async function cpuPerDelta(agent, session) {
  const before = agent.cpu();
  await agent.prompt(session, `stream ${DELTAS}`, { words: DELTAS });
  return (agent.cpu() - before) / DELTAS;
}

const fiftySessions = (agent) =>
  timed(() => Promise.all(Array.from({ length: 50 }, async () => agent.prompt(await agent.session()))));

async function cancel(agent, sessionId) {
  let start;
  const onText = () => {
    start = performance.now();
    agent.send({ method: "session/cancel", params: { sessionId } });
  };
  const stopReason = await agent.prompt(sessionId, "hang", { onText });
  if (stopReason !== "cancelled") throw new Error(`a cancel gave ${stopReason}`);
  return performance.now() - start;
}

const WORK = [
  ["Spawn to first text", "ms", 40, 21, firstText],
  ["Resident memory after one turn", "MB", 10, 5, (subject) => warm(subject, (agent) => agent.megabytes())],
  ["A turn on a warm session", "ms", 6, 5, (subject) => warm(subject, warmTurn)],
  ["CPU per delta, over 20,000", "µs", 10, 5, (subject) => warm(subject, cpuPerDelta)],
  ["Open 50 sessions and answer each", "ms", 12, 5, (subject) => warm(subject, fiftySessions)],
  [
    "Cancel to cancelled",
    "ms",
    2,
    5,
    (subject) => warm(subject, async (...on) => median(await times(15, () => cancel(...on)))),
  ],
];

const { mm, goose, stop } = await setUp();
// An installed copy, as goose is. The system caches a file that the linker wrote in smaller pieces, which map slower.
mm.command[0] = `${mm.dir}/mm`;
copyFileSync(process.env.MM_BIN, mm.command[0]);
// Once each beforehand, so that both find their files in memory and their stores made.
for (const subject of [mm, goose]) await firstText(subject);

const rows = [];
console.log("| Work | mm | goose | Ratio | Target |\n|---|--:|--:|--:|--:|");
for (const [name, unit, target, rounds, measure] of WORK) {
  const pairs = await times(rounds, async () => [await measure(mm), await measure(goose)]);
  const values = [0, 1].map((side) => median(pairs.map((pair) => pair[side])));
  const shown = values.map((value) => `${Number(value.toPrecision(3))} ${unit}`);
  const ratio = values[1] / values[0];
  console.log(
    `| ${name} | ${shown.join(" | ")} | ${ratio.toFixed(1)}× | ${target}×${ratio < target ? ", missed" : ""} |`,
  );
  rows.push({ name, shown, ratio });
}
if (process.argv[2]) writeFileSync(process.argv[2], chart(rows));
stop();
