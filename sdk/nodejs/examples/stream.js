// Print the answer as it is written.
import { Agent } from "mini-me";

const agent = await Agent.start(new URL("agent.yaml", import.meta.url));
for await (const event of agent.stream("Explain recursion in three sentences.")) {
  if (event.type === "text") process.stdout.write(event.text);
}
console.log();
await agent.close();
