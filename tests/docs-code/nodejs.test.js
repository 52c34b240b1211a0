import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/scratch.js";
import { scripts, testBlocks } from "./harness.js";

const IMPORTS = `import { Agent, file, image, tool } from "mini-me";`;
const STARTED = `${IMPORTS} const agent = await Agent.start("agent.yaml");`;

testBlocks("js", {
  cases: [
    { has: "import { Agent }", prints: "Heard: What changed?\n" },
    {
      has: "agent.stream(",
      before: `${STARTED} const { signal } = new AbortController();`,
      after: `console.log("", reply.stopReason, text, [thoughts, toolCalls, refused, stopReason, usage].includes(undefined));`,
      prints: "Heard: Explain it end_turn Heard: What changed? false\n",
      modelSees: /image\/png.*It broke/,
    },
    {
      has: "onPermission: async",
      before: IMPORTS,
      after: `console.log((await agent.run("Tidy up")).text);`,
      prints: /Read only/,
    },
    {
      has: "newSession(",
      before: `${STARTED} const [cwd, system, tools, onPermission] = [".", "Be kind.", [], () => false];`,
      after: `console.log((await again.run("Again")).text);`,
      prints: "Heard: My name is Ada. + Again\n",
    },
    {
      has: "order_status",
      before: `${IMPORTS} import { z } from "zod";
        const orders = { find: (id) => id + " shipped" }, frozen = true, audit = () => console.log("audited");`,
      after: "console.log(output);",
      prints: "audited\n{ shipped: true }\n",
      modelSees: /Code freeze/,
    },
    { has: "Agent.connect(", before: `${IMPORTS} const token = process.env.TOKEN;`, prints: "" },
  ],

  build(programs, folder) {
    mkdirSync(folder.path("node_modules"));
    symlinkSync(ROOT, folder.path("node_modules/mini-me"));
    symlinkSync(join(ROOT, "node_modules/zod"), folder.path("node_modules/zod"));
    return scripts("mjs", [process.execPath])(programs, folder);
  },
});
