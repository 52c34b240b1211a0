// `mm "prompt"` and the other commands.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import Ajv from "ajv/dist/2020.js";
import { calling, sh } from "./support/calls.js";
import { runCommand } from "./support/command.js";
import { mmBin, runMm, scratch } from "./support/peer.js";

const config = ["-config", "agent.yaml"];
const toucher = { agent: { tools: ["shell"] }, script: [calling(sh("touch ran")), { text: "Done" }] };

test("the answer goes to stdout, and piped input joins the prompt", async (t) => {
  const ran = await runMm(t, ["--config=agent.yaml", "Sum", "up"], {
    script: [{ thought: "Hm", echo: "input" }],
    stdin: "\ufeff1 2\n",
  });
  assert.deepEqual([ran.status, ran.stdout, ran.stderr], [0, "Sum up\n\n1 2\n", ""]);
});

test("with nobody to ask a call is refused and mm exits 4; -allow lets it run", async (t) => {
  const refused = await runMm(t, [...config, "-json", "Go"], toucher);
  const reply = JSON.parse(refused.stdout);
  assert.deepEqual(
    [refused.status, reply.text, reply.refused[0].name, reply.toolCalls[0].status],
    [4, "Done", "shell", "failed"],
  );
  assert.ok(!existsSync(refused.folder.path("ran")));
  const allowed = await runMm(t, [...config, "-allow", "shell(touch *)", "Go"], toucher);
  assert.deepEqual([allowed.status, allowed.stdout, allowed.stderr], [0, "Done\n", "• shell touch ran\n"]);
  assert.ok(existsSync(allowed.folder.path("ran")));
});

const failures = [
  [1, /overloaded/, ["Go"], { script: [{ error: { kind: "server", message: "overloaded" } }] }],
  [1, /no model is set.*MM_MODEL.*mm -pull/, ["Go"], { agent: {} }],
  [2, /a similar argument exists: '--model'/, ["-modle", "x"], { agent: {} }],
  [2, /-allow: `shel` can name no tool; did you mean `shell`/, ["-allow", "shel", "Go"], toucher],
  [2, /the prompt is empty/, [], toucher],
  [2, /no session nope/, ["-resume", "nope", "Go"], toucher],
  [
    3,
    /limit of 1 steps/,
    ["Go"],
    { ...toucher, agent: { tools: ["shell"], yolo: true, limits: { steps: 1 } } },
  ],
  [
    5,
    /not today/,
    ["Go"],
    { script: [], agent: { hooks: { user_prompt_submit: [{ run: "echo not today >&2; exit 2" }] } } },
  ],
];
for (const [status, cause, args, contents] of failures) {
  test(`exit ${status}: ${cause}`, async (t) => {
    const ran = await runMm(t, [...config, ...args], contents);
    assert.match(ran.stderr, cause);
    assert.deepEqual([ran.status, ran.stdout], [status, ""]);
  });
}

test("the model is -model, else the file's, else MM_MODEL", async (t) => {
  const files = { flag: [{ text: "flag" }], variable: [{ text: "variable" }] };
  const env = { MM_MODEL: "script/variable" };
  const keyed = { model: { name: "x", base_url: "http://127.0.0.1:1", api_key: "${UNSET}" } };
  const answer = async (args, contents) =>
    (await runMm(t, [...args, "Hi"], { files, env, ...contents })).stdout;
  assert.equal(await answer([...config, "-model", "script/flag"], { agent: keyed }), "flag\n");
  assert.equal(await answer(config, { script: [{ text: "file" }] }), "file\n");
  assert.equal(await answer([], {}), "variable\n");
});

test("escapes in a call reach stderr as text", async (t) => {
  const { stderr } = await runMm(t, [...config, "Go"], {
    ...toucher,
    script: [calling(sh("a\x1b[2K\rb\u202e")), { text: "" }],
  });
  assert.ok(stderr.includes(String.raw`a\u{1b}[2K\rb\u{202e}`), stderr);
});

test("-sessions lists what -resume goes on with", async (t) => {
  const { folder, stdout } = await runMm(t, [...config, "-json", "first"], {
    script: [{ text: "1" }, { echo: "conversation" }],
  });
  const { sessionId } = JSON.parse(stdout);
  assert.match(
    (await runMm(t, [...config, "-sessions"], { folder })).stdout,
    new RegExp(`^${sessionId} .* first\n$`),
  );
  assert.equal(
    (await runMm(t, [...config, "-resume", sessionId, "second"], { folder })).stdout,
    "first\nsecond\n",
  );
});

test("-output prints only a valid answer", async (t) => {
  const schema = JSON.stringify({ type: "array", items: { type: "integer" } });
  const mended = await runMm(t, [...config, "-output", schema, "Go"], {
    script: [{ text: "One" }, calling(["final_answer", { value: [1] }])],
  });
  assert.deepEqual([mended.status, mended.stdout], [0, "[1]\n"]);
  const never = await runMm(t, [...config, "-output", "s.json", "Go"], {
    script: [{ text: '["a"]', repeat: true }],
    files: { "s.json": schema },
  });
  assert.deepEqual([never.status, never.stdout], [1, ""]);
  assert.match(never.stderr, /"a" is not of type "integer".*3 tries/);
});

test("-schema accepts an agent file and refuses a typo", async (t) => {
  const validate = new Ajv({ validateFormats: false }).compile(
    JSON.parse((await runMm(t, ["-schema"])).stdout),
  );
  assert.ok(
    validate({
      model: { name: "m" },
      tools: ["shell", { name: "a", run: "b" }],
      agents: { a: { yolo: true } },
    }),
  );
  for (const wrong of [{ sytem: "" }, { tools: ["shel"] }, { limits: { steps: 0 } }])
    assert.ok(!validate(wrong));
});

test("-record leaves its file alone until there is a reply", async (t) => {
  const ran = await runMm(t, ["-config", "gone.yaml", "-record", "kept", "Go"], { files: { kept: "mine" } });
  assert.deepEqual([ran.status, ran.folder.read("kept")], [2, "mine"]);
});

test("-json has the text as it would be printed, and a refusal says why nothing could allow the call", async (t) => {
  const contents = {
    agent: { tools: ["write_file"], yolo: true },
    script: [
      { text: "Let me see.", ...calling(["write_file", { path: ".git/x", content: "" }]) },
      { text: "Done" },
    ],
  };
  const [plain, json] = [
    await runMm(t, [...config, "Go"], contents),
    await runMm(t, [...config, "-json", "Go"], contents),
  ];
  assert.deepEqual(
    [plain.stdout, JSON.parse(json.stdout).text],
    ["Let me see.\nDone\n", "Let me see.\nDone"],
  );
  assert.match(plain.stderr, /this file decides what git or the agent runs, and nobody is here/);
});

test("an answer that cannot be written is a failure", { skip: !existsSync("/dev/full") }, async (t) => {
  const { dir: cwd, env } = scratch(t, { script: [{ text: "Hi" }] });
  for (const flag of ["", "-json"]) {
    const ran = await runCommand(["sh", "-c", `"$0" -config agent.yaml ${flag} Go >/dev/full`, mmBin()], {
      cwd,
      env,
    });
    assert.deepEqual([ran.status, /cannot write to stdout: No space/.test(ran.stderr)], [1, true]);
  }
});
