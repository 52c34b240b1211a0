// Stop a turn part-way. A cancel is a stop reason, and the text so far is kept.
import { Agent } from "mini-me";

const agent = await Agent.start(new URL("agent.yaml", import.meta.url));
const turn = agent.stream("Count from 1 to 1000.");
for await (const event of turn) {
  if (event.type === "text") turn.cancel();
}
const { stopReason, text } = await turn.result;
console.log(`${stopReason} after ${JSON.stringify(text)}`);
await agent.close();
