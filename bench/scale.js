// mm alone: many sessions at once, and long runs.
import { once } from "node:events";
import { request } from "node:http";
import { median, Running, setUp, timed, times } from "./subject.js";

const { mm, origin, stop } = await setUp();
const row = (work, result) => console.log(`| ${work} | ${result} |`);
console.log("| Work | Result |\n|---|---|");

for (const count of [1000, 10_000]) {
  await Running.with(mm, async (agent) => {
    const sessions = await Promise.all(Array.from({ length: count }, () => agent.session()));
    let [streaming, most] = [0, 0];
    const onText = () => (most = Math.max(most, ++streaming));
    await Promise.all(
      sessions.map((session) =>
        agent.prompt(session, "drip 20", { words: 20, onText }).then(() => streaming--),
      ),
    );
    const peak = agent.megabytes("VmHWM");
    row(`${count} sessions, ${most} of them streaming at once`, `${peak.toFixed(0)} MB at the peak`);
  });
}

/** What it takes to write and send a conversation of this many turns, with no agent in between. */
async function bareRequest(turns) {
  const turn = [
    { role: "user", content: "bench:one" },
    { role: "assistant", content: "word " },
  ];
  const body = () => JSON.stringify({ messages: Array(turns).fill(turn).flat() });
  const send = async () =>
    once((await once(request(origin, { method: "POST" }).end(body()), "response"))[0].resume(), "end");
  return median(await times(200, () => timed(send)));
}

await Running.with(mm, async (agent) => {
  const session = await agent.session();
  const took = await times(1020, () => timed(() => agent.prompt(session)));
  for (const [turn, near] of [
    [20, took.slice(0, 40)],
    [1000, took.slice(-40)],
  ]) {
    row(
      `Turn ${turn} of a session`,
      `${median(near).toFixed(2)} ms; its request alone takes ${(await bareRequest(turn)).toFixed(2)} ms`,
    );
  }
});

await Running.with(mm, async (agent) => {
  const tenTurns = async () => {
    const sessionId = await agent.session();
    await times(10, () => agent.prompt(sessionId));
    await agent.request("session/close", { sessionId });
  };
  for (const [turns, sessions] of [
    [1000, 100],
    [5000, 400],
    [10_000, 500],
  ]) {
    await times(sessions, tenTurns);
    row(
      `After ${turns} turns, ten to a session`,
      `${agent.megabytes().toFixed(1)} MB, ${agent.descriptors()} descriptors`,
    );
  }
});
stop();
