// Runs `mm`, or any other program, as a command in a scratch folder.
import { spawn } from "node:child_process";
import { mmBin, PATIENCE_MS, scratch } from "./scratch.js";

/** Runs a program to its end. Resolves to `{status, signal, stdout, stderr}`, whatever the status. */
export function runCommand([program, ...args], { stdin, patience = PATIENCE_MS, ...options }) {
  const child = spawn(program, args, {
    ...options,
    stdio: [stdin === undefined ? "ignore" : "pipe", "pipe", "pipe"],
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  }
  child.stdin?.on("error", () => {}).end(stdin); // A program need not read its input.

  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      child.kill("SIGKILL");
      reject(Object.assign(new Error(`${program} did not end; its stderr:\n${output.stderr}`), output));
    }, patience);
    child.on("error", reject).on("close", (status, signal) => {
      clearTimeout(timer);
      resolve({ status, signal, ...output });
    });
  });
}

/**
 * Runs `mm ARGS` among `{agent, script, files}`, or in an existing `folder`, with extra `env` and `stdin`.
 * Resolves to `{status, signal, stdout, stderr, folder}`.
 */
export async function runMm(t, args, { folder = scratch(t), env, stdin, patience, ...contents } = {}) {
  folder.populate(contents);
  const options = { cwd: folder.dir, env: { ...folder.env, ...env }, stdin, patience };
  return { ...(await runCommand([mmBin(), ...args], options)), folder };
}
