// Runs one scenario through one driver, in a scratch folder.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runCommand } from "../../tests/support/command.js";
import { listen } from "../../tests/support/listen.js";
import { assertNoProcessLeft } from "../../tests/support/processes.js";
import { mmBin, ROOT, Scratch } from "../../tests/support/scratch.js";
import { judgeOutput, judgeWire } from "./judge.js";
import { compile, expand, remoteSteps } from "./plan.js";
import { teeSocket } from "./tee-socket.js";

const quote = (word) => `'${word.replaceAll("'", `'\\''`)}'`;

/** Fills `bin` with an `mm` that is recorded in `logs`, and with the commands that scenarios use. */
function installCommands(bin, logs) {
  const tee = [process.execPath, join(ROOT, "conformance/harness/tee.js"), logs, mmBin()];
  const commands = {
    mm: `exec ${tee.map(quote).join(" ")} "$@"`,
    "kill-mm": `kill -9 "$(cat ${quote(join(logs, "pid"))})"`,
    await: `for file; do until [ -e "$file" ]; do sleep 0.05; done; done`,
  };
  for (const [name, body] of Object.entries(commands)) {
    writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  }
}

/** How `start` reaches the agent, and a way to end what the harness itself started for that. */
async function targetOf(scenario, transport, folder, env, logs) {
  if (scenario.misbehave) {
    folder.write({ "misbehave.json": scenario.misbehave });
    const agent = join(ROOT, "conformance/misbehaving-agent.js");
    return { target: { command: [process.execPath, agent, folder.path("misbehave.json")] } };
  }
  if (transport !== "websocket") return { target: { file: "agent.yaml" } };
  const { url, token, stop } = await listen(folder, { env });
  return { target: { url: await teeSocket(url, logs, folder), token }, stop };
}

async function performIn(folder, source, { driver, transport = "stdio", patience, grace }) {
  const [bin, logs] = ["bin", "logs"].map((name) => join(folder.home, name));
  for (const path of [bin, logs]) mkdirSync(path);
  installCommands(bin, logs);

  const scenario = expand(source, { dir: folder.dir, root: ROOT, bin });
  folder.populate(scenario);
  const changes = { MM_BIN: join(bin, "mm"), PATH: `${bin}:${folder.env.PATH}`, ...scenario.env };
  const env = Object.fromEntries(
    Object.entries({ ...folder.env, ...changes }).filter(([, set]) => set !== null),
  );

  const { target, stop } = await targetOf(scenario, transport, folder, env, logs);
  const { plan, checks } = compile(target.url ? remoteSteps(scenario.steps) : scenario.steps, target);
  const planFile = join(folder.home, "plan.json");
  writeFileSync(planFile, JSON.stringify(plan));

  const ended = await runCommand([...driver, planFile], { cwd: folder.dir, env, patience }).catch((error) => {
    if (error.stdout === undefined) throw error;
    return { ...error, status: "a hang" };
  });

  const faults = judgeOutput(ended.stdout, checks, scenario);
  if (ended.status === "a hang" || (ended.status !== 0 && !scenario.dies)) {
    faults.unshift(`the driver ended with ${ended.signal ?? ended.status}`);
  }
  await stop?.().catch((error) => faults.push(error.message));
  await assertNoProcessLeft(folder, grace).catch((error) => faults.push(error.message));
  faults.push(...judgeWire(logs, transport === "stdio" ? scenario.wire : {}));
  if (faults.length > 0 && ended.stderr) faults.push(`the driver's stderr: ${ended.stderr.slice(-2000)}`);
  return faults;
}

/** Resolves to the faults found, so to an empty list if the driver passes. */
export async function perform(scenario, options) {
  const folder = new Scratch();
  try {
    return await performIn(folder, scenario, options);
  } catch (error) {
    return [error.message];
  } finally {
    await folder.remove();
  }
}
