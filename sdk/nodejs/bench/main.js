// The Node.js client's part in `make bench-clients`. `bench/clients.js` says what it must do.
import { Agent, tool } from "mini-me";

const [file, prompt, words, calls] = process.argv.slice(2);
const noop = tool({ name: "noop", description: "Does nothing.", confirm: false, run: () => "ok" });
const agent = await Agent.start(file, { tools: [noop] });

const turn = agent.stream(prompt);
let [events, text] = [0, ""];
for await (const event of turn) {
  if (event.type !== "text") continue;
  if (events++ === 0) console.log("text");
  text += event.text;
}
const answered = (await turn.result).toolCalls.filter((call) => call.output === "ok").length;
if (text !== "word ".repeat(Number(words)) || answered !== Number(calls))
  throw new Error("the reply is wrong");

console.log(String(events));
process.stdin.resume().on("end", () => agent.close());
