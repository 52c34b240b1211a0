// The terminal chat, on a real pseudo-terminal.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { calling, sh } from "./support/calls.js";
import { mmBin, scratch, until } from "./support/peer.js";

const ON_A_TERMINAL = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
const [CTRL_C, CTRL_D] = ["\x03", "\x04"];

/** Starts `mm -config agent.yaml ARGS`. `at(text, keys)` waits for new output with `text`, then types `keys`. */
function chat(folder, { args = [], env } = {}) {
  const child = spawn("python3", ["-c", ON_A_TERMINAL, mmBin(), "-config", "agent.yaml", ...args], {
    cwd: folder.dir,
    env: { ...folder.env, TERM: "xterm", HOME: process.env.HOME, ...env },
  });
  folder.defer(() => child.kill());
  let seen = 0;
  const terminal = {
    screen: "",
    exited: once(child, "close"),
    async at(text, keys) {
      await until(() => terminal.screen.includes(text, seen), `${text} after ${terminal.screen}`);
      seen = terminal.screen.indexOf(text, seen) + text.length;
      // Even an empty write fails once mm has left.
      if (keys) child.stdin.write(keys);
    },
  };
  child.stdout.setEncoding("utf8").on("data", (text) => (terminal.screen += text));
  return terminal;
}

test("a question shows the command or the diff, and the model's escapes stay text", async (t) => {
  const calls = [sh("touch ran #\x1b[2K"), ["write_file", { path: "a", content: "new\n" }]];
  const script = [{ thought: "Hm", ...calling(...calls) }, { echo: "input" }];
  const folder = scratch(t, { agent: { tools: ["shell", "write_file"] }, script, files: { a: "old\n" } });
  const terminal = chat(folder);
  await terminal.at("> ", "Go\r");
  await terminal.at("Allow?", "y\r");
  await terminal.at("+new", "");
  await terminal.at("Allow?", "keep it\r");
  await terminal.at("> ", CTRL_D);
  assert.deepEqual(await terminal.exited, [0, null]);
  for (const shown of ["\x1b[2mHm", String.raw`│ touch ran #\u{1b}[2K`, "│ -old", "Refused: keep it"]) {
    assert.ok(terminal.screen.includes(shown), shown);
  }
  assert.deepEqual([existsSync(folder.path("ran")), folder.read("a")], [true, "old\n"]);
});

test("Ctrl-C cancels a turn or its question, -resume goes on, and NO_COLOR holds", async (t) => {
  const script = [
    { thought: "Hm", text: ["Counting", { pause: 600 }] },
    calling(sh("touch ran")),
    { echo: "conversation" },
  ];
  const folder = scratch(t, { agent: { tools: ["shell"] }, script });
  const first = chat(folder, { env: { NO_COLOR: "1" } });
  await first.at("> ", "one\r");
  await first.at("Counting", CTRL_C);
  await first.at("> ", "two\r");
  await first.at("Allow?", CTRL_C);
  await first.at("> ", CTRL_D);
  await first.exited;
  assert.doesNotMatch(first.screen.replaceAll("\x1b", "ESC"), /ESC\[[\d;]*m/);

  const second = chat(folder, { args: ["-resume", /-resume (\S+)/.exec(first.screen)[1]] });
  await second.at("Ctrl-D leaves", "");
  await second.at("> ", "three\r");
  await second.at("one\r\ntwo\r\nthree", "");
  await second.at("> ", CTRL_D);
  await second.exited;
  assert.ok(second.screen.includes("Counting") && !existsSync(folder.path("ran")));
});

test("a command has no terminal to ask on, and the way to go on keeps the model", async (t) => {
  const files = { other: [calling(sh("read x </dev/tty")), { echo: "input" }] };
  const terminal = chat(scratch(t, { agent: { tools: ["shell"], yolo: true }, files }), {
    args: ["-model", "script/other"],
  });
  await terminal.at("> ", "Go\r");
  await terminal.at("/dev/tty: ", "");
  await terminal.at("> ", CTRL_D);
  await terminal.at("-config agent.yaml -model script/other -resume", "");
});
