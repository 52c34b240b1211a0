// Runs the code blocks of the READMEs, as they stand, against the real `mm` and the test double in model.js.
//
// Each language has a file beside this one, with a case for each of its blocks:
//
//   has            text by which the case finds its blocks; the first case that fits is taken
//   before, after  code around the block: the names that it takes for granted, and a look at what it made
//   prints         the program's whole output, or a pattern for it
//   modelSees      a pattern for the messages of the model's last request
//   only           `[verb, check]` for a block that cannot run: the test's name has the verb
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { listen } from "../support/listen.js";
import { startModelServer } from "../support/model-server.js";
import { mmBin, ROOT, scratch } from "../support/scratch.js";
import { reply } from "./model.js";

const PAGES = [
  "README.md",
  "sdk/README.md",
  "sdk/README.fr.md",
  ...readdirSync(join(ROOT, "sdk"), { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => `sdk/${name}/README.md`),
];
const URLS = /\b(?:wss?|https?):\/\/[^\s"]+/g;
const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** The blocks of every page that are fenced as `language`. */
export function blocksOf(language) {
  const fenced = new RegExp(`^\`\`\`${language}\\b[^\\n]*\\n(.*?)^\`\`\``, "gms");
  return PAGES.flatMap((page) => {
    const source = readFileSync(join(ROOT, page), "utf8");
    return [...source.matchAll(fenced)].map(({ 1: code, index }) => ({
      place: `${page}:${source.slice(0, index).split("\n").length}`,
      code,
    }));
  });
}

/** What the blocks expect to find in their folder. The agent is the one on the front page. */
const FILES = {
  "agent.yaml": blocksOf("yaml")[0].code,
  "notes.txt": "Buy milk.",
  "build.log": "It broke.",
  "orders.csv": "id,status\nA-1042,shipped\n",
  "screen.png": Buffer.from(PNG, "base64"),
  "docs/.keep": "",
  "project/.keep": "",
  "bin/goose": '#!/bin/sh\nexec "$MM_BIN" -acp\n',
};

/** Resolves to a command's stdout, and fails unless it exits 0. It gets no terminal on which to ask. */
export async function run([program, ...args], options) {
  const stdio = ["ignore", "pipe", "pipe"];
  const child = spawn(program, args, { cwd: ROOT, stdio, detached: true, timeout: 300_000, ...options });
  const [stdout, stderr, [status]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  assert.equal(status, 0, `${program} failed:\n${stdout}${stderr}`);
  return stdout;
}

/**
 * Tests each of `blocks` by its case. `build(programs, folder)` gets the source of all that can run, and
 * resolves to a command for each, so that a compiler starts only once.
 */
export function testBlocks(language, { cases, build, blocks = blocksOf(language) }) {
  test(`the ${language} code in the READMEs`, async (t) => {
    const folder = scratch(t, { files: FILES });
    const model = await startModelServer(t, reply);
    Object.assign(folder.env, {
      MM_BIN: mmBin(),
      MM_MODEL: "ollama/test-double",
      OLLAMA_HOST: model.origin,
      PATH: `${folder.path("bin")}:${process.env.PATH}`,
    });
    const remote = blocks.some(({ code }) => code.match(URLS)) ? await listen(folder) : {};

    const examples = blocks.map((block) => {
      const found = cases.find(({ has }) => block.code.includes(has));
      assert.ok(found, `${block.place} has no case in tests/docs-code`);
      return { ...block, ...found };
    });
    const unused = cases.filter(({ has }) => !examples.some((example) => example.has === has));
    assert.deepEqual(unused, [], "these cases have no block");

    const runnable = examples.filter(({ only }) => !only);
    const programs = runnable.map(({ before = "", code, after = "" }) =>
      [before, code.replace(URLS, remote.url), after].join("\n"),
    );
    const commands = await build(programs, folder);
    for (const [at, { place, code, prints, modelSees }] of runnable.entries()) {
      const standIns = code.match(URLS) ? ", with a local mm in place of goose and of the server" : "";
      await t.test(`${place} runs${standIns}`, async () => {
        const env = { ...folder.env, TOKEN: remote.token };
        const output = await run(commands[at], { cwd: folder.dir, env });
        (prints instanceof RegExp ? assert.match : assert.equal)(output, prints);
        if (modelSees) assert.match(JSON.stringify(model.requests.at(-1).body.messages), modelSees);
      });
    }
    for (const { place, code, only } of examples.filter(({ only }) => only)) {
      const [verb, check] = only;
      await t.test(`${place} ${verb}, and is not run`, () => check(code, folder));
    }
  });
}

/** A `build` for an interpreter: a file for each program, to be given to `command`. */
export const scripts = (extension, command) => (programs, folder) =>
  programs.map((program, at) => {
    folder.write({ [`block${at}.${extension}`]: program });
    return [...command, `block${at}.${extension}`];
  });
