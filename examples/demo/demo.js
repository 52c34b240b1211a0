// The model picks a tool, this program confirms it, and the answer streams back.
import { fileURLToPath } from "node:url";
import { Agent } from "mini-me";

const question = "Read the file notes.txt and tell me when the launch is.";
const agent = await Agent.start(new URL("agent.yaml", import.meta.url), {
  cwd: fileURLToPath(new URL(".", import.meta.url)),
  onPermission(call) {
    console.log(`The model asks for ${call.name} ${JSON.stringify(call.arguments)}: allowed`);
    return true;
  },
});

console.log(`> ${question}`);
for await (const event of agent.stream(question)) {
  if (event.type === "text") process.stdout.write(event.text);
}
console.log();
await agent.close();
