import { ROOT } from "../support/scratch.js";
import { scripts, testBlocks } from "./harness.js";

const IMPORTS = "import asyncio, os, minime\nfrom dataclasses import dataclass\nfrom minime import *";
const STARTED = `${IMPORTS}\nagent = Agent("agent.yaml")`;

const inCoroutine = (program) =>
  `${IMPORTS}\nasync def main():\n${program.replace(/^/gm, "    ")}\nasyncio.run(main())`;

testBlocks("python", {
  cases: [
    { has: "output=Status", prints: "True\n" },
    { has: "Qu'est-ce", prints: "Heard: Qu'est-ce qui a changé ?\n" },
    { has: "import Agent", prints: "Heard: What changed?\n" },
    {
      has: "turn.result()",
      before: STARTED,
      after: `print("", reply.stop_reason)`,
      prints: "Heard: Explain it end_turn\n",
      modelSees: /image\/png.*It broke/,
    },
    {
      has: "AsyncAgent(",
      after: "print(*(reply.text for reply in replies))",
      prints: /Heard: Three.*\nHeard: One Heard: Two\n$/,
    },
    {
      has: "on_permission=",
      before: IMPORTS,
      after: `print(agent.run("Tidy up").text)`,
      prints: /Read only/,
    },
    {
      has: "new_session(",
      before: STARTED,
      after: `print(again.run("Again").text)`,
      prints: "Heard: My name is Ada. + Again\n",
    },
    {
      has: "order_status",
      before: `${IMPORTS}\norders = {"A-1042": {"status": "shipped"}}`,
      after: "print(delivery)",
      prints: /'Stop'.*\nDelivery\(shipped=True\)\n$/,
      modelSees: /Code freeze/,
    },
    { has: "Agent.connect(", before: `${IMPORTS}\ntoken = os.environ["TOKEN"]`, prints: "" },
  ],

  build(programs, folder) {
    folder.env.PYTHONPATH = `${ROOT}/sdk/python/src`;
    const whole = programs.map((program) => (/^async with/m.test(program) ? inCoroutine(program) : program));
    return scripts("py", [process.env.PYTHON ?? "python3"])(whole, folder);
  },
});
