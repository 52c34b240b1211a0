// A folder and an environment for one test, so that nothing of the user's reaches `mm`.
import { randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** The repository's root. */
export const ROOT = fileURLToPath(new URL("../..", import.meta.url)).replace(/\/$/, "");

/** How long a test waits for something that should happen. It only turns a hang into a failure. */
export const PATIENCE_MS = 60_000;

/** The `mm` under test. */
export function mmBin() {
  if (!process.env.MM_BIN) throw new Error("MM_BIN is not set: run the tests with make, or set it to an mm");
  return resolve(process.env.MM_BIN);
}

/** Polls until `check` returns something truthy, and returns that. */
export async function until(check, what = String(check), patience = PATIENCE_MS) {
  for (const deadline = Date.now() + patience; Date.now() < deadline; await sleep(20)) {
    const found = await check();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}

export class Scratch {
  #root = realpathSync(mkdtempSync(join(tmpdir(), "mm-test-")));
  #cleanups = [];
  /** The folder that holds the test's files, and in which its processes start. */
  dir = join(this.#root, "work");
  /** MM_HOME, outside `dir`. */
  home = join(this.#root, "home");
  /** An environment with no key and no setting of the user's. MM_TEST_RUN marks the test's processes. */
  env = {
    PATH: process.env.PATH,
    HOME: this.home,
    MM_HOME: this.home,
    LANG: "C.UTF-8",
    MM_TEST_RUN: randomUUID(),
  };

  constructor() {
    mkdirSync(this.dir);
    mkdirSync(this.home);
  }

  path(...names) {
    return join(this.dir, ...names);
  }

  read(name) {
    return readFileSync(this.path(name), "utf8");
  }

  /** Writes `{name: content}`. Text and bytes go as they are, executable after `#!`; the rest as JSON. */
  write(files) {
    for (const [name, content] of Object.entries(files)) {
      const literal = typeof content === "string" || content instanceof Uint8Array;
      const mode = typeof content === "string" && content.startsWith("#!") ? 0o755 : 0o644;
      mkdirSync(dirname(this.path(name)), { recursive: true });
      writeFileSync(this.path(name), literal ? content : JSON.stringify(content, null, 2), { mode });
    }
  }

  /** Writes `agent.yaml`, whose model is the scripted test double `script.yaml` unless it names another. */
  populate({ agent, script, files = {} }) {
    if (script !== undefined) this.write({ "script.yaml": script });
    if (typeof agent === "string") this.write({ "agent.yaml": agent });
    else if (script !== undefined) this.write({ "agent.yaml": { model: "script/script.yaml", ...agent } });
    else if (agent !== undefined) this.write({ "agent.yaml": agent });
    this.write(files);
  }

  /** Runs `cleanup` before the folder is removed; the last one added runs first. */
  defer(cleanup) {
    this.#cleanups.unshift(cleanup);
  }

  async remove() {
    const failures = [];
    for (const cleanup of this.#cleanups)
      await (async () => cleanup())().catch((error) => failures.push(error));
    rmSync(this.#root, { recursive: true, force: true, maxRetries: 3 });
    if (failures.length > 0) throw failures[0];
  }
}

/** A scratch folder that holds `{agent, script, files}` and is removed after the test `t`. */
export function scratch(t, contents = {}) {
  const folder = new Scratch();
  t.after(() => folder.remove());
  folder.populate(contents);
  return folder;
}
