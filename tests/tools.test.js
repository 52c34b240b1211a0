// The built-in tools and command tools.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readdirSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { calling, runCalls, sh, verdicts } from "./support/calls.js";
import { startModelServer } from "./support/model-server.js";
import { assertNoProcessLeft, startMm } from "./support/peer.js";

const tools = ["read_file", "write_file", "edit_file", "list_files", "search", "shell"];
const agent = { tools, yolo: true };
const JPEG = Buffer.from([0xff, 0xd8, 0xff, 0xe0]);
const read = (path, more) => ["read_file", { path, ...more }];
const write = (path, content = "x") => ["write_file", { path, content }];
const edit = (path, old, replacement) => ["edit_file", { path, old, new: replacement }];

test("by default nothing runs unconfirmed, and the model hears of the refusal", async (t) => {
  const calls = [
    read("a"),
    write("b"),
    edit("a", "1", "2"),
    ["list_files"],
    ["search", { pattern: "1" }],
    sh("touch b"),
  ];
  const turn = await runCalls(t, calls, { agent: { tools }, files: { a: "1" } });
  assert.deepEqual(verdicts(turn), Array(6).fill("asked"));
  assert.deepEqual(
    [turn.folder.read("a"), existsSync(turn.folder.path("b")), turn.text],
    ["1", false, "Done"],
  );
});

test("a call that is unknown, unlisted, unreadable or invalid does not run, and the next request is valid", async (t) => {
  const server = await startModelServer(t, [
    calling(
      ["read_fil", {}],
      sh("touch ran"),
      ["read_file", '{"path": "a'],
      read(7),
      read("a", { lines: 1 }),
    ),
    "Done",
  ]);
  const mm = await startMm(t, { agent: { model: server.model, tools: ["read_file"], yolo: true } });
  const causes = [/did you mean `read_file`/, /no tool `shell`/, /unreadable/, /\/path: 7 is not/, /'lines'/];
  const turn = await mm.prompt("Go");
  causes.forEach((cause, at) => assert.match(turn.toolCalls[at].output, cause));
  assert.deepEqual([turn.text, existsSync(mm.folder.path("ran"))], ["Done", false]);
});

test("file tools stay inside the session's folder", async (t) => {
  const before = (folder) => {
    mkdirSync(`${folder.dir}-secrets`);
    writeFileSync(`${folder.dir}-secrets/key`, "hidden");
    symlinkSync("../work-secrets", folder.path("dir"));
    symlinkSync("../work-secrets/key", folder.path("link"));
    symlinkSync("../work-secrets/new", folder.path("dangling"));
  };
  const outside = ["../work-secrets/key", "link", "dir/key", "gone/../../work-secrets/key", "/etc/passwd"];
  const calls = [
    ...outside.map((path) => read(path)),
    write("dangling"),
    write("dir/new"),
    ["list_files", { path: "dir" }],
  ];
  const { outputs, folder } = await runCalls(t, [...calls, ["search", { pattern: "^hidden" }]], {
    agent,
    before,
  });
  assert.equal(outputs.pop(), "Nothing found.");
  for (const output of outputs) assert.match(output, /outside the session's folders/);
  assert.deepEqual(readdirSync(`${folder.dir}-secrets`), ["key"]);
});

test("an additional directory is inside, and the store never is", async (t) => {
  const session = (folder) => ({ additionalDirectories: [folder.home] });
  const calls = [
    write("../home/note"),
    read("../home/sessions/sessions.db"),
    ["list_files", { path: "../home" }],
  ];
  const { outputs, folder } = await runCalls(t, calls, { agent, session });
  assert.match(outputs[1], /outside/);
  assert.equal(outputs[2], `${folder.home}/note\n`);
});

test("writes and edits keep line ends, the byte order mark, the mode and links", async (t) => {
  const files = {
    dos: "\ufeffa\r\nb\r\nc\r\n",
    over: "\ufeffold\r\n",
    mixed: "a\r\nb\nc\n",
    real: "1",
    run: "#!x",
  };
  const before = (folder) => symlinkSync("real", folder.path("link"));
  const calls = [edit("dos", "a\nb", "x\ny\nz"), write("over", "n\new\n"), edit("mixed", "b\nc", "d\ne")];
  const { folder } = await runCalls(t, [...calls, write("link", "2"), write("run"), write("new/deep/file")], {
    agent,
    files,
    before,
  });
  assert.deepEqual(
    ["dos", "over", "mixed", "real", "new/deep/file"].map((name) => folder.read(name)),
    ["\ufeffx\r\ny\r\nz\r\nc\r\n", "\ufeffn\r\new\r\n", "a\r\nd\ne\n", "2", "x"],
  );
  assert.equal(statSync(folder.path("run")).mode & 0o777, 0o755);
  assert.ok(!readdirSync(folder.dir).some((name) => name.endsWith(".tmp")));
});

test("an edit that is unclear or unsafe changes nothing", async (t) => {
  const files = { a: "aaa", latin: Buffer.from("caf\xe9", "latin1"), locked: "x" };
  const before = (folder) => chmodSync(folder.path("locked"), 0o444);
  const calls = [
    edit("a", "aa", "b"),
    edit("a", "z", "b"),
    edit("a", "", "b"),
    edit("latin", "caf", "x"),
    write("locked", "y"),
    write("."),
  ];
  const { outputs, folder } = await runCalls(t, calls, { agent, files, before });
  const causes = [
    /more than once/,
    /not in the file/,
    /not in the file/,
    /UTF-8/,
    /read-only/,
    /not a regular file/,
  ];
  causes.forEach((cause, at) => assert.match(outputs[at], cause));
  assert.deepEqual([folder.read("a"), folder.read("locked")], ["aaa", "x"]);
});

test("read_file pages, decodes, shows images and refuses what is no text", async (t) => {
  const long = Array.from({ length: 20_000 }, (_, at) => `line ${at + 1}\n`).join("");
  const files = { long, wide: Buffer.from("\ufeffhé", "utf16le"), bin: Buffer.from([1, 0]), "a.png": JPEG };
  const before = (folder) => execFileSync("mkfifo", [folder.path("pipe")]);
  const calls = [
    read("long", { offset: 5, limit: 2 }),
    read("long"),
    read("long", { offset: 20_001 }),
    read("wide", { limit: null }),
  ];
  const { outputs, toolCalls } = await runCalls(t, [...calls, read("bin"), read("pipe"), read("a.png")], {
    agent,
    files,
    before,
  });
  assert.equal(outputs[0], "line 5\nline 6\n");
  const [, last, next] = /line (\d+)\n\n\[cut at the limit of 64 KiB; go on with offset (\d+)\]$/.exec(
    outputs[1],
  );
  assert.equal(Number(next), Number(last) + 1);
  assert.deepEqual(outputs.slice(2, 6), [
    "long: the file ends at line 20000",
    "hé",
    "bin: this is a binary file",
    "pipe: not a regular file",
  ]);
  assert.deepEqual(toolCalls[6].content[0].content, {
    type: "image",
    mimeType: "image/jpeg",
    data: JPEG.toString("base64"),
  });
});

test("list_files and search skip what git ignores, and take a glob", async (t) => {
  const files = {
    "p/.gitignore": "out\n",
    "p/out/a.rs": "hit",
    "p/.git/x": "hit",
    "p/src/a.rs": "no\r\nhit\r\n",
    "p/b.md": "hit",
  };
  const calls = [
    ["list_files"],
    ["list_files", { glob: "*.rs" }],
    ["search", { pattern: "^hit$" }],
    ["search", { pattern: "hit", path: "b.md" }],
  ];
  const session = (folder) => ({ cwd: folder.path("p") });
  const { outputs } = await runCalls(t, [...calls, ["search", { pattern: "(" }]], { agent, files, session });
  assert.match(outputs.pop(), /regex parse error/);
  assert.deepEqual(outputs, [
    ".gitignore\nb.md\nsrc/a.rs\n",
    "src/a.rs\n",
    "b.md:1:hit\nsrc/a.rs:2:hit\n",
    "b.md:1:hit\n",
  ]);
});

test("shell reports failure, time-outs and floods, and never reads the protocol's pipe", async (t) => {
  const calls = [
    sh("echo a; echo b >&2; echo c; exit 3"),
    sh("cat"),
    ["shell", { command: "echo so far; sleep 600", timeout: 2 }],
  ];
  const { outputs, mm } = await runCalls(
    t,
    [...calls, sh("echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo last")],
    { agent },
  );
  assert.deepEqual(outputs.slice(0, 3), [
    "[exit status: 3]\na\nb\nc\n",
    "(no output)",
    "[timed out]\nso far\n",
  ]);
  assert.match(outputs[3], /^first\nx+\n\[\d+ bytes cut here\]\nx+last\n$/);
  assert.ok(outputs[3].length <= 64 << 10);
  await mm.close();
  await assertNoProcessLeft(mm.folder);
});

test("a background job does not hold up its call, and lives until the session closes", async (t) => {
  const { outputs, mm, sessionId } = await runCalls(
    t,
    [
      sh("(until [ -f go ]; do sleep 0.05; done; echo log; touch logged; sleep 600) &"),
      sh("touch go; until [ -f logged ]; do sleep 0.05; done; echo alive"),
    ],
    { agent },
  );
  assert.equal(outputs[1], "alive\n");
  await mm.request("session/close", { sessionId });
  await mm.close();
  await assertNoProcessLeft(mm.folder);
});

test("calls that write run one at a time, in the model's order", async (t) => {
  const { outputs } = await runCalls(
    t,
    [sh("sleep 0.2; echo 1 > f"), read("f"), edit("f", "1", "2"), read("f")],
    { agent },
  );
  assert.deepEqual([outputs[1], outputs[3]], ["1\n", "2\n"]);
});

test("a command tool's arguments are data, never part of its script", async (t) => {
  const tool = {
    name: "show",
    run: 'printf "%s|%s|%s|" "$ARG_FILE_NAME" "$ARG_N" "$ARG_STRAY"; cat; test -f "$MM_AGENT_DIR/agent.yaml"',
  };
  const given = { "file-name": `$(touch ran)"; touch ran #`, n: [1] };
  const calls = [
    ["show", given],
    ["show", { n: "x".repeat(200_000) }],
    ["show", { n: 1, N: 2 }],
  ];
  const { outputs, folder } = await runCalls(t, calls, {
    agent: { tools: [tool], yolo: true },
    env: { ARG_STRAY: "stray" },
  });
  assert.equal(outputs[0], `${given["file-name"]}|[1]||${JSON.stringify(given)}\n`);
  assert.match(outputs[1], /120 KiB/);
  assert.match(outputs[2], /`N` would set ARG_N/);
  assert.ok(!existsSync(folder.path("ran")));
});

test("children see no secret unless `env` lists it, in /proc either", async (t) => {
  const server = await startModelServer(t, [
    calling(sh("env; tr '\\0' '\\n' < /proc/$PPID/environ")),
    "Done",
  ]);
  const env = {
    CREDENTIAL: "s3cret",
    OPENAI_API_KEY: "s3cret",
    db_password: "s3cret",
    GITHUB_TOKEN: "passed",
    PLAIN: "plain",
  };
  const model = { ...server.model, api_key: "${CREDENTIAL}" };
  const { toolCalls } = await (
    await startMm(t, { agent: { ...agent, model, env: ["GITHUB_TOKEN"] }, env })
  ).prompt("Go");
  assert.doesNotMatch(toolCalls[0].output, /s3cret/);
  assert.match(toolCalls[0].output, /GITHUB_TOKEN=passed/);
  assert.match(toolCalls[0].output, /PLAIN=plain[^]*PLAIN=plain/);
});

test("an editor gets kinds, locations and diffs, and its buffers are what file tools use", async (t) => {
  const script = [calling(read("a"), edit("a", "unsaved", "edited"), write("new", "text")), { text: "Done" }];
  const initialize = { clientCapabilities: { fs: { readTextFile: true, writeTextFile: true } } };
  const mm = await startMm(t, { agent, script, initialize, files: { a: "on disk" } });
  const written = [];
  mm.handle("fs/read_text_file", () => ({ content: "unsaved text" }));
  mm.handle("fs/write_text_file", ({ path, content }) => void written.push([path, content]));
  const { toolCalls } = await mm.prompt("Go");
  const path = mm.folder.path("a");
  assert.deepEqual(
    [toolCalls[0].kind, toolCalls[0].locations, toolCalls[0].output],
    ["read", [{ path }], "unsaved text"],
  );
  assert.deepEqual(toolCalls[1].content[0], { type: "diff", path, oldText: "unsaved", newText: "edited" });
  assert.deepEqual(written, [
    [path, "edited text"],
    [mm.folder.path("new"), "text"],
  ]);
  assert.equal(mm.folder.read("a"), "on disk");
});

test("another spelling of an argument does not get past its schema", async (t) => {
  const tool = {
    name: "deploy",
    parameters: { properties: { env: { enum: ["staging"] } } },
    run: 'echo "$ARG_ENV"',
  };
  const { outputs } = await runCalls(t, [["deploy", { Env: "prod" }]], {
    agent: { tools: [tool], yolo: true },
  });
  assert.match(outputs[0], /^Not run: `Env` would set ARG_ENV/);
});

test("a glob may start at either folder, name a folder, or leave files out", async (t) => {
  const given = [
    { glob: "./src/*.js" },
    { path: "src", glob: "src/*.js" },
    { glob: "src" },
    { glob: "!*.yaml" },
  ];
  const calls = given.map((more) => ["list_files", more]);
  assert.deepEqual(
    (await runCalls(t, calls, { agent, files: { "src/a.js": "" } })).outputs,
    Array(4).fill("src/a.js\n"),
  );
});

test("git's settings in the environment reach it whole", async (t) => {
  const env = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "a.b", GIT_CONFIG_VALUE_0: "c" };
  assert.deepEqual((await runCalls(t, [sh("git config a.b")], { agent, env })).outputs, ["c\n"]);
});

test("read_file says when the rest of a line is out of reach", async (t) => {
  const files = { minified: `short\n${"x".repeat(70_000)}\nlast\n` };
  const { outputs } = await runCalls(
    t,
    [1, 2, 3].map((offset) => read("minified", { offset })),
    { agent, files },
  );
  assert.equal(outputs[0], "short\n\n[cut at the limit of 64 KiB; go on with offset 2]");
  assert.match(
    outputs[1],
    /^x+\n\[the rest of line 2 is left out at the limit of 64 KiB; go on with offset 3\]$/,
  );
  assert.equal(outputs[2], "last\n");
});

test("a file that is only named as an image is read as what it is", async (t) => {
  const { outputs } = await runCalls(t, [read("a.png")], { agent, files: { "a.png": "version lfs" } });
  assert.deepEqual(outputs, ["version lfs"]);
});

test("the question on a write shows what would change, and never passes an overwrite for a new file", async (t) => {
  const files = { dos: "\ufeffa\r\nb\r\n", latin: Buffer.from("café", "latin1") };
  const calls = [write("dos", "a\nc\n"), write("latin"), write("new")];
  const { asked } = await runCalls(t, calls, { agent: { tools }, files });
  const [dos, latin, fresh] = asked.map((call) => call.content[0]);
  assert.deepEqual([dos.oldText, dos.newText, fresh.oldText], [files.dos, "\ufeffa\r\nc\r\n", null]);
  assert.match(latin.oldText, /cannot be shown/);
});

test("text that was read from a file that is not UTF-8 is not written back damaged", async (t) => {
  const files = { latin: Buffer.from("café noir", "latin1") };
  const { outputs } = await runCalls(t, [write("latin", "caf\ufffd au lait"), read("latin")], {
    agent,
    files,
  });
  assert.match(outputs[0], /not UTF-8/);
  assert.equal(outputs[1], "caf\ufffd noir");
});

test("only the repository's own ignore files hide anything", async (t) => {
  const files = {
    ".gitignore": "*",
    "repo/.gitignore": "b",
    "repo/.ignore": "a",
    "repo/a": "",
    "repo/b": "",
  };
  const { outputs } = await runCalls(t, [["list_files", { glob: "?" }]], {
    agent,
    files: { ...files, "repo/.git/HEAD": "" },
    session: (folder) => ({ cwd: folder.path("repo") }),
  });
  assert.deepEqual(outputs, ["a\n"]);
});

test("search reads a binary file only when it is named", async (t) => {
  const calls = ["log", "."].map((path) => ["search", { pattern: "^late", path }]);
  const { outputs } = await runCalls(t, calls, { agent, files: { log: "\0early\nlate\n" } });
  assert.match(outputs[0], /^log:\d+:late\n$/);
  assert.equal(outputs[1], "Nothing found.");
});

test("a command tool that fails with much output keeps the end of it", async (t) => {
  const noisy = { name: "noisy", run: "seq 20000 >&2; seq 20000; echo the cause; exit 1" };
  const { outputs } = await runCalls(t, [["noisy"]], { agent: { tools: [noisy], yolo: true } });
  assert.match(outputs[0], /^\[exit status: 1\]\n1\n[^]*the cause\n$/);
});
