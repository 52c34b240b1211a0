// Checked by tsc and never run: the code has the types that minime.d.ts declares, and they catch mistakes.
import type * as api from "mini-me";
import { Agent, tool } from "mini-me";
import { z } from "zod";
import * as agent from "../lib/agent.js";
import * as errors from "../lib/errors.js";

agent.Agent satisfies Pick<typeof Agent, "start" | "spawn" | "connect">;
errors satisfies {
  [Name in keyof typeof api & `${string}Error`]: { prototype: (typeof api)[Name]["prototype"] };
};

const double = tool({
  name: "double",
  description: "Doubles a number.",
  parameters: z.object({ n: z.number() }),
  run(args) {
    // @ts-expect-error The schema has no such argument.
    args.m;
    return args.n * 2;
  },
});

await using started = await Agent.start({
  model: { name: "m", base_url: "http://localhost:8080/v1", api: "chat" },
  tools: ["shell", double, { name: "date", run: "date" }],
  hooks: {
    stop: [(input) => (input.stop_hook_active ? undefined : { decision: "block" })],
    post_tool_use: [() => ({ continue: false, stopReason: "Enough" })],
    pre_tool_use: [{ match: "shell", run: (input) => void input.cwd }],
  },
  agents: { helper: { tools: [double] }, tester: "tester.yaml" },
});

(await started.run("Count", { output: z.array(z.number()) })).output satisfies number[];
// @ts-expect-error The answer is a list of numbers.
(await started.run("Count", { output: z.array(z.number()) })).output satisfies string[];
// @ts-expect-error There is no such key.
await Agent.start({ sytem: "Be brief." });
// @ts-expect-error There is no such tool.
await Agent.start({ tools: ["shel"] });
// @ts-expect-error There is no such event.
await Agent.start({ hooks: { before_tool: [] } });
// @ts-expect-error This is no decision.
await Agent.start({ onPermission: () => "yes" });
