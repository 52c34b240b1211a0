// The C ABI, from C programs.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { calling, sh } from "./support/calls.js";
import { runCommand } from "./support/command.js";
import { assertNoProcessLeft, ROOT, scratch } from "./support/peer.js";

const FFI = `${ROOT}/crates/ffi`;

/** Runs the example, or a `host` that wraps it, linked to the shared library. */
async function runC(t, { host = `${FFI}/examples/hello.c`, ...contents }) {
  const folder = scratch(t, contents);
  const library = ["-L", process.env.FFI_DIR, `-Wl,-rpath,${process.env.FFI_DIR}`, "-lminime"];
  const flags = ["-Wall", "-Wextra", "-Werror", "-I", `${FFI}/include`, "-I", `${FFI}/examples`];
  execFileSync("cc", [...flags, host, ...library, "-o", "host"], { cwd: folder.dir });
  const ran = await runCommand(["./host", "agent.yaml"], { cwd: folder.dir, env: folder.env, stdin: "kept" });
  await assertNoProcessLeft(folder);
  return ran;
}

test("a bad agent file answers initialize, and the host goes on", async (t) => {
  const { status, stdout } = await runC(t, { agent: "sytem: x" });
  assert.match(JSON.parse(stdout).error.message, /did you mean `system`/);
  assert.equal(status, 1);
});

test("a turn with children leaves the host's signals, folder, environment and stdin alone", async (t) => {
  const host = `
    #include <signal.h>
    #include <stdlib.h>
    #include <unistd.h>
    #define main example
    #include "hello.c"
    #undef main
    extern char **environ;
    static void describe(FILE *to) {
        char folder[4096];
        struct sigaction action;
        for (int number = 1; number < 32; number++)
            if (sigaction(number, NULL, &action) == 0) fprintf(to, "%p ", (void *)action.sa_handler);
        for (char **entry = environ; *entry; entry++) fprintf(to, "%s ", *entry);
        fprintf(to, "%s\\n", getcwd(folder, sizeof folder));
    }
    int main(int argc, char **argv) {
        char input[8] = "";
        signal(SIGPIPE, SIG_DFL);
        describe(stderr);
        int status = example(argc, argv);
        describe(stderr);
        fputs(fgets(input, sizeof input, stdin), stderr);
        return status;
    }`;
  // The hook exits with its input unread, so writing it raises SIGPIPE.
  const agent = { yolo: true, tools: ["shell"], hooks: { stop: [{ run: "exec <&-" }] } };
  const calls = [sh("cat; sleep 600 &"), sh("bash -c 'kill -PIPE $$'; echo $?")];
  const script = [calling(...calls), { text: "x".repeat(1 << 20) }];
  const { status, stdout, stderr } = await runC(t, {
    agent,
    script,
    host: "host.c",
    files: { "host.c": host },
  });
  const [before, after, input] = stderr.split("\n");
  assert.deepEqual([status, after, input], [0, before, "kept"]);
  assert.match(stdout, /"141\\n"[^]*"stopReason":"end_turn"/);
});
