// A script prints the value of its last pipeline.
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/scratch.js";
import { scripts, testBlocks } from "./harness.js";

const IMPORTS = "use sdk/nushell/minime.nu";
const STARTED = `${IMPORTS}; let agent = minime start agent.yaml`;

testBlocks("nu", {
  cases: [
    { has: "Summarise", prints: /^Heard: Summarise/, modelSees: /Buy milk/ },
    { has: "minime stream", before: IMPORTS, prints: "Heard: Explain it" },
    { has: "minime cancel", before: STARTED, prints: "cancelled\n" },
    { has: "--on-permission", before: IMPORTS, prints: /refused/i },
    { has: "session new", before: STARTED, prints: /Heard: My name is Ada\./ },
    { has: "order_status", before: IMPORTS, prints: "true\n", modelSees: /Code freeze/ },
    { has: "minime connect", before: `${IMPORTS}; let token = $env.TOKEN`, after: "null", prints: "" },
    { has: "minime failure", before: `${STARTED}; $agent | minime close`, prints: /kind.*closed/ },
  ],

  build(programs, folder) {
    symlinkSync(join(ROOT, "sdk"), folder.path("sdk"));
    return scripts("nu", [process.env.NU ?? "nu", "--no-config-file"])(programs, folder);
  },
});
