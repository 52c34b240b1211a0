// Run one prompt, and print the answer.
import { Agent } from "mini-me";

const agent = await Agent.start(new URL("agent.yaml", import.meta.url));
const reply = await agent.run("What is the capital of France?");
console.log(reply.text);
await agent.close();
