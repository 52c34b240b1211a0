// A user's new project, for the install tests: an empty folder outside the checkout, on a machine with no mm.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { ARCHIVE, DIST, megabytes, ROOT } from "./project.js";

const PATH_WITHOUT_MM = process.env.PATH.split(delimiter).filter((folder) => !existsSync(join(folder, "mm")));

export class ProjectFolder {
  #t;
  /** Only a tool call can learn it. */
  #secret = randomUUID();

  constructor(t) {
    this.#t = t;
    this.dir = mkdtempSync(join(tmpdir(), "mm-install-"));
    t.after(() => rmSync(this.dir, { recursive: true }));
    this.write("secret", this.#secret);
    this.writeAgent(".");
  }

  path(name) {
    return join(this.dir, name);
  }

  write(name, text) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), text);
  }

  /** An agent whose scripted model runs a command, and answers with its output. */
  writeAgent(folder) {
    const call = { name: "shell", arguments: { command: `cat '${this.path("secret")}'` } };
    const agent = {
      model: "script/replies.yaml",
      tools: ["shell"],
      permissions: { allow: ["shell(cat *)"] },
    };
    this.write(`${folder}/agent.yaml`, JSON.stringify(agent));
    this.write(`${folder}/replies.yaml`, JSON.stringify([{ calls: [call] }, { echo: "input" }]));
  }

  /** Copies a file of the checkout. */
  copy(source, name) {
    cpSync(join(ROOT, source), this.path(name));
  }

  /** Returns the unpacked folder. */
  unpackArchive() {
    this.setUp(["tar", "-xzf", join(DIST, `${ARCHIVE}.tar.gz`)]);
    return this.path(ARCHIVE);
  }

  /** Runs an installer or a compiler, in the user's environment. */
  setUp(command, env = {}) {
    return this.#execute(command, { ...process.env, MM_BIN: undefined, ...env });
  }

  /** Runs what was installed, in a bare environment. `bin` joins PATH, for a client that carries no mm. */
  run(command, { bin = [] } = {}) {
    const PATH = [bin, PATH_WITHOUT_MM].flat().join(delimiter);
    return this.#execute(command, { PATH, HOME: this.dir, MM_HOME: this.path("home") });
  }

  assertTurn(command, options) {
    assert.match(this.run(command, options), new RegExp(this.#secret));
  }

  noteSize(name) {
    this.#t.diagnostic(`${name}: ${megabytes(statSync(this.path(name)).size)}`);
  }

  #execute([program, ...args], env) {
    const stdio = ["ignore", "pipe", "pipe"];
    return execFileSync(program, args, { cwd: this.dir, env, stdio, encoding: "utf8", maxBuffer: Infinity });
  }
}
