// The agent files in the manual and in examples/ are real ones.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { calling } from "./support/calls.js";
import { ROOT, runMm, scratch } from "./support/peer.js";

const tracked = (...globs) =>
  execFileSync("git", ["ls-files", "-co", "--exclude-standard", ...globs], { cwd: ROOT, encoding: "utf8" })
    .trim()
    .split("\n");
const textOf = (path) => readFileSync(join(ROOT, path), "utf8");

// What the snippets take for granted.
const files = {
  "tester.yaml": "",
  "replies.yaml": "[]",
  "skills/a/SKILL.md": "---\ndescription: A skill.\n---\n",
};

for (const page of tracked("*.md")) {
  for (const [at, [, isScript, snippet]] of [
    ...textOf(page).matchAll(/^```yaml( script)?\n(.*?)^```/gms),
  ].entries()) {
    test(`${page}: YAML snippet ${at + 1} passes mm -check`, async (t) => {
      const names = [...snippet.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => name);
      const env = Object.fromEntries(
        names.map((name) => [name, /DATABASE/.test(name) ? "postgres://127.0.0.1:1/db" : "x"]),
      );
      const { status, stderr } = await runMm(t, ["-check", "-config", "agent.yaml"], {
        [isScript ? "script" : "agent"]: snippet,
        files,
        env,
      });
      assert.deepEqual([status, stderr], [0, ""]);
    });
  }

  test(`${page}: its links lead somewhere`, () => {
    const targets = [
      ...textOf(page)
        .replace(/^```.*?^```/gms, "")
        .matchAll(/\]\((?!https?:|#)([^)#]+)/g),
    ];
    assert.deepEqual(
      targets.map(([, target]) => target).filter((target) => !existsSync(join(ROOT, dirname(page), target))),
      [],
    );
  });
}

for (const example of tracked("examples/*.yaml")) {
  test(`${example} passes mm -check`, async (t) => {
    const { status, stderr } = await runMm(t, ["-check", "-config", join(ROOT, example)]);
    assert.deepEqual([status, stderr], [0, ""]);
  });
}

test("the reviewer reads tracked files and nothing else", async (t) => {
  const calls = ["code", "credentials", "link", ".git/config"].map((path) => ["read_file", { path }]);
  const searches = ["^token", "broken("].map((pattern) => ["grep", { pattern }]);
  const folder = scratch(t, {
    files: {
      code: "fine",
      credentials: "token",
      "a/.env.prod": "token",
      replies: [calling(...calls, ...searches), { text: "Done" }],
    },
  });
  symlinkSync("credentials", folder.path("link"));
  execFileSync("sh", ["-c", "git init -q && git add a code link"], { cwd: folder.dir });
  const args = [
    "-config",
    join(ROOT, "examples/reviewer/agent.yaml"),
    "-model",
    "script/replies",
    "-json",
    "Review",
  ];
  const { toolCalls } = JSON.parse((await runMm(t, args, { folder })).stdout);
  const shown = toolCalls.filter((call) => call.status === "completed").map((call) => call.output);
  assert.deepEqual(shown.sort(), ["Nothing found.\n", "fine"]);
});
