// Who decides: rules on commands and paths, "always", and the sandbox.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { test } from "node:test";
import { calling, runCalls, sh, verdicts } from "./support/calls.js";
import { choose, startMm } from "./support/peer.js";
import { seeded } from "./support/random.js";

const tools = ["read_file", "write_file", "edit_file", "list_files", "search", "shell"];

/** Checks `{verdict: [calls]}`, where a string is a shell command. */
async function assertVerdicts(t, agent, table, options) {
  const rows = Object.entries(table).flatMap(([verdict, calls]) => calls.map((call) => [call, verdict]));
  const calls = rows.map(([call]) => (typeof call === "string" ? sh(call) : call));
  const turn = await runCalls(t, calls, { agent: { tools, ...agent }, ...options });
  assert.deepEqual(
    verdicts(turn).map((verdict, at) => [rows[at][0], verdict]),
    rows,
  );
  return turn;
}

test("an allow rule must cover every part of a command", (t) =>
  assertVerdicts(
    t,
    { permissions: { allow: ["shell(echo *)", "shell(true)", "shell(cat)"] } },
    {
      ran: [
        "echo",
        "echo  'a;b' \"c|d\" e\\&",
        "echo a && true | cat",
        "echo $(true) $HOME",
        "echo a 2>&1 >/dev/null",
        "(true)",
        "echo a # ; touch x",
        "if true; then echo a; fi",
        "cat <<'E'\n$(touch x)\nE",
      ],
      asked: [
        "echo a; touch x",
        "echo a\ntouch x",
        "echo a & touch x",
        "echo a | sh",
        "echo $(touch x)",
        'echo "`touch x`"',
        'echo "${a:-$(touch x)}"',
        "echo a > x",
        "echo a >&x",
        "cat < x",
        "PATH=. true",
        "./true",
        "true x",
        "'echo a'",
        "echo 'open",
        "echo() { true; }",
        "cat <<E\n$(touch x)\nE",
        "cat <<E\nE\ntouch x",
        "echo a#; touch x",
        "echo <(touch x)",
        "for PATH in .; do true; done",
        "echo $'\\''; touch x #'",
        "(".repeat(100_000),
      ],
    },
  ));

test("a deny on any part wins, and what cannot be judged asks, under yolo too", (t) =>
  assertVerdicts(
    t,
    { yolo: true, permissions: { deny: ["shell(rm *)", "shell(git push*)"], ask: ["shell(touch *)"] } },
    {
      denied: [
        "rm",
        "true; rm x",
        "/bin/rm x",
        "\\rm x",
        "r'm' x",
        "A=1 rm x",
        ">o rm x",
        "echo $(rm x)",
        "! rm x",
        "{ rm x; }",
        "for a in b; do rm x; done",
        "git  'push'",
        "touch x; rm x",
        "r\\\nm x",
      ],
      asked: [
        "touch x",
        "sh -c 'rm x'",
        "eval rm x",
        "echo x | xargs rm",
        "sudo rm x",
        "env rm x",
        "$A x",
        "/bin/r? x",
        "{rm,x}",
        "find . -exec rm {} +",
        "case a in a) true;; esac",
        "git -C . push",
        "git $A",
      ],
      ran: [
        "echo rm x",
        "rmdir x",
        "git --version",
        "git add *.rs",
        "[ -f x ]",
        "echo a > o",
        "find . -name '*.rs'",
      ],
    },
  ));

test("seeded scripts: one that passes as only `echo` never starts another program", async (t) => {
  const pieces = [
    "echo ",
    "echo ",
    " ",
    "a",
    "canary",
    " canary ",
    ";",
    "\n",
    "|",
    "&&",
    "'",
    '"',
    "\\",
    "$",
    "$(",
    "(",
    ")",
    "`",
    "#",
    "{",
    "}",
    "${",
    "<<",
    "E",
    "\nE\n",
    "=",
    "!",
    "2>&1",
    "\\\n",
  ];
  const random = seeded(7);
  const script = () =>
    "echo " + Array.from({ length: 2 + random(8) }, () => pieces[random(pieces.length)]).join("");
  const files = { "bin/canary": "#!/bin/sh\n: > canary-ran\n" };
  const options = {
    agent: { tools, store: "none", permissions: { allow: ["shell(echo *)"] } },
    files,
    env: { PATH: "bin" },
  };
  const turn = await runCalls(
    t,
    Array.from({ length: 600 }, () => sh(script())),
    options,
  );
  const seen = verdicts(turn);
  const passed = turn.toolCalls.filter((_, at) => seen[at] === "ran");
  assert.ok(passed.filter((call) => call.rawInput.command.includes("canary")).length > 20);
  // `sh` is bash on some systems.
  const lines = passed.map((call) => call.rawInput.command).join("\0");
  const underBash = 'while IFS= read -rd "" line; do (PATH=bin; eval "$line") </dev/null; done; true';
  execFileSync("bash", ["--posix", "-c", underBash], {
    cwd: turn.folder.dir,
    input: `${lines}\0`,
    stdio: "pipe",
  });
  assert.ok(!existsSync(turn.folder.path("canary-ran")));
});

const read = (path) => ["read_file", { path }];
const write = (path) => ["write_file", { path, content: "x" }];
const edit = (path) => ["edit_file", { path, old: "hit", new: "x" }];

test("path rules judge the resolved path, and bind the tools that could stand in", async (t) => {
  const files = {
    ".env": "hit",
    "sub/.env": "hit",
    "keys/a": "hit",
    "private.md": "hit",
    "Cargo.toml": "hit",
    real: "other",
    open: "hit",
  };
  const before = (folder) => {
    symlinkSync(".env", folder.path("alias"));
    symlinkSync("real", folder.path("x.pem"));
  };
  const permissions = {
    deny: ["read_file(.env)", "read_file(./keys/)", "read_file(*.pem)"],
    ask: ["write_file(Cargo.toml)", "read_file(private.md)"],
  };
  const table = {
    denied: [
      read(".env"),
      read("sub/../.env"),
      read("sub/.env"),
      read(".ENV"),
      read("alias"),
      read("x.pem"),
      read("keys/a"),
      edit(".env"),
      ["search", { pattern: "hit", path: "keys" }],
    ],
    asked: [write("Cargo.toml"), edit("Cargo.toml"), read("private.md")],
    ran: [write(".env"), ["search", { pattern: "^hit|^x$" }]],
  };
  const turn = await assertVerdicts(t, { yolo: true, permissions }, table, { files, before });
  assert.equal(turn.outputs.at(-1), "Cargo.toml:1:hit\nopen:1:hit\n");
  assert.match(
    turn.toolCalls.at(-2).content[0].oldText,
    /cannot be shown/,
    "a diff does not show what may not be read",
  );
});

test("an allow on a folder does not follow a link out of it", (t) => {
  const before = (folder) => {
    mkdirSync(folder.path("docs"));
    symlinkSync("../main.rs", folder.path("docs/link"));
  };
  const table = {
    ran: [write("docs/a/b.md")],
    asked: [write("docs/link"), write("docs/../c"), write("docs2/a")],
  };
  return assertVerdicts(t, { permissions: { allow: ["write_file(docs/**)"] } }, table, { before });
});

test("a write to what decides what runs asks, under yolo too", (t) => {
  const hooks = { stop: [{ run: '"$MM_AGENT_DIR/guard.sh"; sh ./lint.sh' }] };
  const files = { "guard.sh": "#!/bin/sh\n", "lint.sh": "", "helper.yaml": "" };
  const table = {
    asked: [".git/config", "sub/.GIT/x", "agent.yaml", "helper.yaml", "guard.sh", "lint.sh"].map(write),
    ran: [write(".gitignore")],
  };
  return assertVerdicts(t, { yolo: true, hooks, agents: { helper: "helper.yaml" } }, table, { files });
});

test("a file that a hook only reads is no script, unless a guard goes by it", (t) => {
  const hooks = {
    stop: [{ run: "cat notes; wc -l count" }, { run: "cat check | awk -f -" }],
    user_prompt_submit: [{ run: "! grep -qf banned" }],
  };
  const table = { ran: [write("notes"), write("count")], asked: [write("banned"), write("check")] };
  return assertVerdicts(t, { yolo: true, hooks }, table, {
    files: { notes: "", count: "", banned: "nothing" },
  });
});

test("a tilde hides a word only where the shell expands it", (t) => {
  const table = { ran: [sh("git -P log HEAD~1")], asked: [sh("git ~"), sh("git -P a=~")] };
  return assertVerdicts(t, { yolo: true, permissions: { deny: ["shell(git push*)"] } }, table);
});

test('"always" covers that command or path in that session, and never silences an ask rule', async (t) => {
  const agent = { permissions: { ask: ["shell(pwd)"] } };
  const calls = [
    sh("echo a"),
    sh("echo a"),
    sh("echo b"),
    write("a"),
    write("./a"),
    write("b"),
    sh("pwd"),
    sh("pwd"),
  ];
  const turn = await runCalls(t, calls, { agent: { tools, ...agent }, answer: "allow_always" });
  assert.equal(verdicts(turn).join(" "), "asked ran asked asked ran asked asked asked");
  await turn.mm.prompt("In another session");
  assert.equal(turn.asked.length, 12);
});

test("a failed or odd answer refuses", async (t) => {
  const mm = await startMm(t, { agent: { tools }, script: [calling(sh("touch ran")), { text: "Done" }] });
  for (const answer of [
    () => Promise.reject(new Error("broken")),
    () => ({}),
    () => ({ outcome: { outcome: "cancelled", optionId: "allow_once" } }),
  ]) {
    assert.match(
      (await mm.handle("session/request_permission", answer).prompt("Go")).toolCalls[0].output,
      /^Refused/,
    );
  }
  assert.ok(!existsSync(mm.folder.path("ran")));
});

test("a path that leads elsewhere by the time it is allowed is not touched", async (t) => {
  const mm = await startMm(t, {
    agent: { tools },
    script: [calling(write("a")), { text: "Done" }],
    files: { b: "kept" },
  });
  mm.handle("session/request_permission", (params) => {
    symlinkSync("b", mm.folder.path("a"));
    return choose("allow_once")(params);
  });
  assert.match((await mm.prompt("Go")).toolCalls[0].output, /now leads somewhere else/);
  assert.equal(mm.folder.read("b"), "kept");
});

test("a guarded command in another spelling asks", (t) =>
  assertVerdicts(
    t,
    {
      yolo: true,
      permissions: { deny: ["shell(rm -rf *)", "shell(git push --force*)", "shell(touch)", "shell(*.env*)"] },
    },
    {
      denied: ["touch z", "echo x > .env", "cat < sub/.env", "cat .env"],
      asked: ["rm -fr x", "rm -R --force x", "git push origin main --force", "git push -f"],
      ran: ["rm -f x", "git push", "git commit -f -m push", "ls *"],
    },
  ));
