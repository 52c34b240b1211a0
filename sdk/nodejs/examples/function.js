// Give the model a function of this program, and get a typed answer back.
import { Agent, tool } from "mini-me";
import { z } from "zod";

const orders = new Map([["A-1042", { state: "shipped", carrier: "DHL" }]]);

const orderStatus = tool({
  name: "order_status",
  description: "Look up an order.",
  parameters: z.object({ id: z.string() }),
  run: ({ id }) => orders.get(id) ?? "There is no such order.",
});

const agent = await Agent.start({ system: "You answer questions about orders.", tools: [orderStatus] });
const { output } = await agent.run("Where is A-1042?", {
  output: z.object({ shipped: z.boolean(), carrier: z.string() }),
});
console.log(output.shipped ? `On its way with ${output.carrier}` : "Not shipped yet");
await agent.close();
