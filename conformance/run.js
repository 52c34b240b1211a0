// Runs the scenarios through one client's driver. README.md has the options.
import { parseArgs } from "node:util";
import { perform } from "./harness/perform.js";
import { compile, exception, loadScenarios } from "./harness/plan.js";
import { saveResults } from "./harness/results.js";

const { values, positionals: driver } = parseArgs({
  allowPositionals: true,
  options: {
    client: { type: "string" },
    transport: { type: "string", default: "stdio" },
    only: { type: "string", multiple: true },
    jobs: { type: "string", default: "3" },
    plan: { type: "boolean" },
  },
});
const { client, transport, only } = values;
const scenarios = loadScenarios().filter(({ name }) => only?.some((part) => name.includes(part)) ?? true);

function refuse(why) {
  console.error(why);
  process.exit(2);
}

async function outcomeOf(scenario) {
  const reason = exception(scenario, client, transport);
  if (reason) {
    console.log(`except  ${scenario.name}: ${reason}`);
    return { except: reason };
  }
  const faults = await perform(scenario, { driver, transport });
  if (faults.length === 0) console.log(`ok      ${scenario.name}`);
  else console.log([`FAILED  ${scenario.name}: ${scenario.about}`, ...faults].join("\n          "));
  return faults.length === 0 ? "pass" : "FAIL";
}

async function runAll() {
  if (!client || driver.length === 0) refuse("usage: node conformance/run.js --client NAME -- DRIVER...");
  if (!["stdio", "websocket", "in-process"].includes(transport)) refuse(`no transport is named ${transport}`);
  if (!(values.jobs >= 1)) refuse("--jobs takes a number from 1 up");

  const outcomes = {};
  const queue = scenarios.values();
  const work = async () => {
    for (const scenario of queue) outcomes[scenario.name] = await outcomeOf(scenario);
  };
  await Promise.all(Array.from({ length: Number(values.jobs) }, work));

  const column = transport === "stdio" ? client : `${client} (${transport})`;
  if (!only) saveResults(column, outcomes);
  const count = (wanted) => Object.values(outcomes).filter((outcome) => outcome === wanted).length;
  const [passed, failed] = [count("pass"), count("FAIL")];
  console.log(
    `${column}: ${passed} passed, ${failed} failed, ${scenarios.length - passed - failed} excepted`,
  );
  if (failed > 0) process.exitCode = 1;
}

if (scenarios.length === 0) refuse(`no scenario's name holds ${only.join(" or ")}`);
if (values.plan) {
  for (const { steps } of scenarios) console.log(JSON.stringify(compile(steps, { file: "agent.yaml" }).plan));
} else {
  await runAll();
}
