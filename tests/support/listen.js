// Starts `mm -acp -listen` on a free loopback port.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mmBin, PATIENCE_MS, until } from "./scratch.js";

/**
 * Serves the folder's `agent.yaml` until the folder is removed, from the subfolder `served` if one is given.
 * `kill` ends the server at once. `stop` asks it to end, and fails if it doesn't, as when a client that has
 * gone left a turn running. `exited` resolves to its status, and `logs()` parses its stderr so far.
 */
export async function listen(folder, options = {}) {
  const { env, args = [], address = "127.0.0.1:0", token = randomUUID(), served } = options;
  const config = served ? folder.path("agent.yaml") : "agent.yaml";
  const child = spawn(mmBin(), ["-acp", "-listen", address, "-config", config, ...args], {
    cwd: folder.path(served ?? ""),
    env: { ...folder.env, ...env, MM_TOKEN: token },
    stdio: ["ignore", "ignore", "pipe"],
  });
  let stderr = "";
  let ended = false;
  child.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
  child.on("error", (error) => (stderr += error.message));
  const exited = new Promise((resolve) => child.on("close", resolve)).finally(() => (ended = true));
  const kill = () => {
    child.kill("SIGKILL");
    return exited;
  };
  const stop = async () => {
    child.kill("SIGTERM");
    await until(() => ended, "mm to end after SIGTERM", PATIENCE_MS / 3);
  };
  folder.defer(kill);

  const url = await until(() => {
    if (ended) throw new Error(`mm did not listen: ${stderr}`);
    return /listening on (ws:\/\/\S+\/acp)/.exec(stderr)?.[1];
  }, "mm to listen");
  const logs = () =>
    stderr
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return { url, token, stop, kill, child, exited, folder, logs };
}
