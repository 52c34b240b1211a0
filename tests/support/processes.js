// Finds the processes that a test started, at any depth, by the mark that they inherit in their environment.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { until } from "./scratch.js";

function readOrEmpty(path) {
  try {
    return readFileSync(path, "latin1");
  } catch {
    return ""; // The process has gone, or is another user's.
  }
}

/** The live processes that descend from `folder.env`, as `{pid, command}`. */
export function processesOf(folder) {
  const mark = `MM_TEST_RUN=${folder.env.MM_TEST_RUN}`;
  if (!existsSync("/proc/self")) {
    return execFileSync("ps", ["-axEww", "-o", "pid=,command="], { encoding: "utf8", maxBuffer: Infinity })
      .split("\n")
      .filter((row) => row.includes(mark))
      .map((row) => ({ pid: parseInt(row), command: row.slice(0, 200) }));
  }
  return readdirSync("/proc")
    .filter((pid) => /^\d+$/.test(pid) && readOrEmpty(`/proc/${pid}/environ`).includes(mark))
    .map((pid) => ({ pid: Number(pid), command: readOrEmpty(`/proc/${pid}/cmdline`).replaceAll("\0", " ") }));
}

/** Sends SIGKILL to a process that may have ended already. */
export function kill(pid) {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

/** Waits for the test's processes to end. Those that do not are killed, and fail the test. */
export async function assertNoProcessLeft(folder, grace = 15_000) {
  try {
    await until(() => processesOf(folder).length === 0, "processes to end", grace);
  } catch {
    const left = processesOf(folder);
    for (const { pid } of left) kill(pid);
    throw new Error(`processes were left behind: ${left.map(({ command }) => command).join("; ")}`);
  }
}
