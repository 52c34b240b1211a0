// Runs each example as it is, with a scripted test double as its model.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { runCommand } from "../../../tests/support/command.js";
import { assertNoProcessLeft } from "../../../tests/support/processes.js";
import { mmBin, ROOT, scratch } from "../../../tests/support/scratch.js";

const EXAMPLES = `${ROOT}/sdk/nodejs/examples`;
const call = (name, args) => ({ calls: [{ name, arguments: args }] });

const cases = {
  "run.js": [[{ text: "Paris" }], /^Paris\n$/],
  "stream.js": [[{ text: ["It calls ", "itself."] }], /^It calls itself\.\n$/],
  "cancel.js": [[{ text: ["1", { pause: 600 }, "2"] }], /^cancelled after "1"\n$/],
  "confirm.js": [
    [
      call("read_file", { path: "note.txt" }),
      { when: "Only file names", ...call("list_files", {}) },
      { echo: "input" },
    ],
    /asks for read_file.*asks for list_files.*note\.txt/s,
  ],
  "function.js": [
    [
      call("order_status", { id: "A-1042" }),
      { when: "DHL", ...call("final_answer", { shipped: true, carrier: "DHL" }) },
    ],
    /^On its way with DHL\n$/,
  ],
};

for (const example of readdirSync(EXAMPLES).filter((name) => name.endsWith(".js"))) {
  test(example, async (t) => {
    const [script, expected] = cases[example];
    const folder = scratch(t, { files: { "script.yaml": script, "note.txt": "Buy milk" } });
    const env = { ...folder.env, MM_BIN: mmBin(), MM_MODEL: `script/${folder.path("script.yaml")}` };
    const ended = await runCommand([process.execPath, `${EXAMPLES}/${example}`], { cwd: folder.dir, env });
    assert.deepEqual([ended.status, ended.stderr], [0, ""]);
    assert.match(ended.stdout, expected);
    await assertNoProcessLeft(folder);
  });
}
