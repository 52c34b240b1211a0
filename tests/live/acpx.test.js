// acpx, an ACP client from another project, runs the agent file that every client's conformance suite runs.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { runCommand } from "../support/command.js";
import { mmBin, processesOf, ROOT, scratch, until } from "../support/peer.js";
import { kill } from "../support/processes.js";

const acpx = process.env.MM_TEST_ACPX;
assert.ok(acpx, "run this with make test-live-acpx");

test("acpx runs a command tool, a hook, an MCP server and a called agent, and resumes after kill -9", async (t) => {
  const scenario = readFileSync(`${ROOT}/conformance/scenarios/saved-whole-agent-file.json`, "utf8");
  const folder = scratch(t, JSON.parse(scenario.replaceAll("{{root}}", ROOT)));
  folder.defer(() => processesOf(folder).forEach(({ pid }) => kill(pid)));
  const run = async (...args) => {
    const command = [acpx, "--agent", `${mmBin()} -acp -config agent.yaml`, "--approve-all", ...args];
    const ran = await runCommand(command, { cwd: folder.dir, env: folder.env });
    assert.equal(ran.status, 0, ran.stdout + ran.stderr);
    return ran.stdout;
  };

  await run("sessions", "new");
  assert.match(await run("prompt", "Do it all"), /Hello, Ada.*ping.*Buy milk.*All done/s);
  assert.match(folder.read("hook.log"), /greet.*everything__echo.*helper.*read_file/s);

  const agents = () => processesOf(folder).filter(({ command }) => command.startsWith(mmBin()));
  assert.equal(agents().length, 1);
  kill(agents()[0].pid);
  await until(() => agents().length === 0);
  assert.match(await run("prompt", "Recall"), /Do it all\nRecall/);
});
