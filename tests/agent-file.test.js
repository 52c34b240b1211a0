// What `mm -check` says of an agent file, and the keys that only shape the model's request.
import assert from "node:assert/strict";
import { test } from "node:test";
import { calling, runCalls } from "./support/calls.js";
import { startModelServer } from "./support/model-server.js";
import { runMm, scratch, startMm } from "./support/peer.js";

const check = (t, agent, files) =>
  runMm(t, ["-check", "-config", "agent.yaml"], { files: { "agent.yaml": agent, ...files } });
const nested = (depth) => (depth === 0 ? "{}" : `{agents: {a: ${nested(depth - 1)}}}`);

const faults = [
  ["name: a\nmodle: x", /agent.yaml:2:1: .*unknown key `modle`; did you mean `model`\?/],
  ["model:\n  name: x\n  temprature: 1", /:3:3: .*did you mean `temperature`/],
  ["tools:\n  - shell\n  - readfile", /:3:5: .*did you mean `read_file`/],
  ["tools: shell", /:1:8: tools: expected a list/],
  ["yolo: maybe", /:1:7: yolo: expected true or false/],
  ["yolo: false\nyolo: true", /:2:1: .*duplicate/],
  ["tools:\n\t- shell", /:2:\d+: .*tab/],
  ["name:\u00a0a", /:1:1: .*no-break space/],
  ["```yaml\nname: a\n```", /:1:1: .*Markdown fence/],
  ["permissions: {deny: ['shell(git push:*)']}", /write `shell\(git push \*\)`/],
  ["permissions: {deny: ['shell(* > .env)']}", /redirection/],
  ["mcp: {a: {command: npx -y x}}", /put the rest in `args`/],
  ["- a", /:1:1: expected a mapping/],
  ["limits: {steps: 0}", /:1:\d+: limits.steps: .*nonzero/],
  ["limits: {seconds: -1}", /:1:19: limits.seconds: expected a number of seconds/],
  ["name: a\nmodel: opnai/x", /:2:8: model: .*openai/],
  [
    "model: {name: x, base_url: 'http://127.0.0.1:1', api_key: '${NOPE}'}",
    /:1:59: model.api_key: .*NOPE is not set/,
  ],
  ["tools: [shell, shell]", /:1:16: tools.1: the tool name `shell` is taken/],
  ["tools: [{name: a b, run: x}]", /letters, digits/],
  ["tools: [{name: a}]", /`run` is missing/],
  ["tools: [{name: a, function: f}]", /a file cannot name a function/],
  [
    "tools: [{name: a, run: x, parameters: {properties: {b: {type: text}}}}]",
    /tools.0.parameters: not a valid JSON Schema/,
  ],
  ["tools: [{name: a, run: x, parameters: {$ref: 'http://127.0.0.1:1/s'}}]", /not a valid JSON Schema/],
  ["permissions:\n  deny: [read_fil]", /:2:10: permissions.deny.0: .*did you mean `read_file`/],
  ["permissions: {deny: ['Bash(rm *)']}", /`Bash` is not a tool that takes a pattern/],
  ["permissions: {deny: ['shell(rm:*)']}", /write `shell\(rm \*\)`/],
  ["permissions: {deny: ['shell(curl * | sh)']}", /one command at a time/],
  ["permissions: {deny: ['shell(rm *']}", /no closing/],
  ["permissions: {deny: ['read_file([a)']}", /permissions.deny.0: .*unclosed/],
  ["mcp: {time: {command: x}}\npermissions: {deny: ['tiem__*']}", /did you mean `time__\*`/],
  ["hooks: {pre_tool_use: [{match: shel, run: x}]}", /match: .*did you mean `shell`/],
  ["hooks: {PreToolUse: []}", /did you mean `pre_tool_use`/],
  ["mcp: {a: {}}", /either `command` or `url`/],
  ["store: mysql://u:s3cret@h/d", /^(?!.*s3cret).*expected `sqlite`/],
  ["system_files: [gone.md]", /:1:16: system_files.0: cannot read gone.md/],
  ["skills: [.]", /no SKILL.md/],
  ["sandbox: {write: [gone]}", /:1:19: sandbox.write.0: cannot use gone/],
  [
    "agents: {a: b.yaml}",
    /b.yaml:1:13: .*cycle: .*agent.yaml -> .*b.yaml -> .*agent.yaml/,
    { "b.yaml": "agents: {b: agent.yaml}" },
  ],
  [nested(6), /limit of 5 deep/],
  [`system: ${"x".repeat(1 << 20)}`, /limit of 1 MiB/],
  [Buffer.from("system: caf\xe9", "latin1"), /not UTF-8/],
];
for (const [text, cause, files] of faults) {
  test(`refused: ${cause}`, async (t) => {
    const { status, stderr } = await check(t, text, files);
    assert.match(stderr, cause);
    assert.equal(status, 2);
  });
}

const fine = [
  "mcp: {a: {command: node, args: ['${MM_AGENT_DIR}/s.js']}}",
  "",
  "# only a comment\n",
  "tools:\nhooks:\npermissions:\nmcp:\n",
  nested(5),
  "mcp: {a: {command: x, args: [8080], env: {A: 1.10}}}",
];
for (const text of fine) {
  test(`accepted: ${JSON.stringify(text)}`, async (t) => {
    const { status, stderr } = await check(t, text);
    assert.deepEqual([status, stderr], [0, ""]);
  });
}

test("a file reads the same with a byte order mark, CRLF or UTF-16", async (t) => {
  const text = "model: script/s\nsystem: |\n  Café\n  ${KEPT}\nsystem_files: [more.md]\n";
  const dos = (plain) => `\ufeff${plain.replaceAll("\n", "\r\n")}`;
  for (const save of [(plain) => plain, dos, (plain) => Buffer.from(dos(plain), "utf16le")]) {
    const files = { "in/a.yaml": save(text), "in/more.md": save("More\n"), "in/s": [{ echo: "system" }] };
    assert.equal(
      (await runMm(t, ["-config", "in/a.yaml", "Hi"], { files })).stdout,
      "Café\n${KEPT}\n\n\nMore\n",
    );
  }
});

test("the client's system prompt follows the agent's, or replaces it", async (t) => {
  const mm = await startMm(t, { agent: { system: "Own" }, script: [{ echo: "system" }] });
  const system = async (mode) => {
    const sessionId = await mm.newSession({
      systemPrompt: { mode, content: [{ type: "text", text: "Client" }] },
    });
    return (await mm.prompt("Hi", { sessionId })).text;
  };
  assert.deepEqual([await system("append"), await system("override")], ["Own\n\nClient", "Client"]);
  await assert.rejects(system("other"), { kind: "request" });
});

test("a skill loads on demand, with the files in its folder and no others", async (t) => {
  const files = {
    "skills/pdf/SKILL.md":
      "---\r\nname: pdf\r\ndescription: Fills forms.\r\nlicense: MIT\r\n---\r\nSee ref.md",
    "skills/pdf/ref.md": "Details",
  };
  const calls = [undefined, "ref.md", "../../agent.yaml", ".env"].map((file) => [
    "skill",
    { name: "pdf", file },
  ]);
  const { outputs, asked } = await runCalls(t, calls, { agent: { skills: ["skills"] }, files });
  assert.match(outputs[0], /^See ref.md\n/);
  assert.deepEqual([outputs[1], asked], ["Details", []]);
  assert.match(outputs[2], /outside/);
  assert.match(outputs[3], /^Refused/);
  const unused = await startMm(t, {
    agent: { skills: ["skills"] },
    files,
    script: [calling(["skill", { name: "x" }]), { echo: "system" }],
  });
  assert.equal((await unused.prompt("Hi")).text, "");
});

for (const [front, description] of [
  ["description: Reviews. Use when: asked\nargument-hint: [pr] [priority]", "Reviews. Use when: asked"],
  ["name: a # short\ndescription:\n  On two\n  lines\nmetadata:\n  name: other", "On two lines"],
  ["description: >-\n  Folded\n  text\nname: 'a'", "Folded text"],
  ['description: "Say \\"hi\\""', 'Say "hi"'],
]) {
  test(`a skill's front matter is read as it is published: ${description}`, async (t) => {
    const server = await startModelServer(t, ["Hi"]);
    const files = { "a/SKILL.md": `---\n${front}\n---\nText` };
    await (await startMm(t, { agent: { model: server.model, skills: ["a"] }, files })).prompt("Go");
    assert.equal(server.requests[0].body.tools[0].function.description.split("\n")[1], `- a: ${description}`);
  });
}

test("a skill's file can be read by its whole path, and from a line", async (t) => {
  const folder = scratch(t, { files: { "a/SKILL.md": "---\ndescription: A.\n---\n", "a/ref": "1\n2\n" } });
  const call = ["skill", { name: "a", file: folder.path("a/ref"), offset: 2 }];
  assert.deepEqual((await runCalls(t, [call], { folder, agent: { skills: ["a"] } })).outputs, ["2\n"]);
});
