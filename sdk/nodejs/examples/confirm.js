// Decide which tool calls may run.
import { Agent } from "mini-me";

const agent = await Agent.start(new URL("agent.yaml", import.meta.url), {
  onPermission(call) {
    console.log(`The model asks for ${call.name} ${JSON.stringify(call.arguments)}`);
    return call.name === "list_files" || { reason: "Only file names may be seen." };
  },
});
console.log((await agent.run("List the files under the path .")).text);
await agent.close();
