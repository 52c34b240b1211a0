// A scripted test double for the model that the READMEs name. Its answers show what reached it.

const SHELL = { name: "shell", arguments: { command: "rm notes.txt" } };

const textOf = ({ content }) => (typeof content === "string" ? content : content[0].text);

export function reply({ body: { messages, tools = [] } }) {
  const [prompts, results] = ["user", "tool"].map((role) =>
    messages.filter((message) => message.role === role).map(textOf),
  );
  const call = (name, field, value) => {
    const { properties } = tools.find((tool) => tool.function.name === name).function.parameters;
    return { name, arguments: { [Object.keys(properties).find((key) => field.test(key))]: value } };
  };

  const prompt = prompts.at(-1);
  if (prompt.includes("A-1042")) {
    if (results.length === 0) return { calls: [call("order_status", /id$/, "A-1042"), SHELL] };
    return { calls: [call("final_answer", /shipped/i, /shipped|expédiée/.test(results[0]))] };
  }
  if (prompt === "Tidy up") return results[0] ?? { calls: [SHELL] };
  if (prompt === "Too fast")
    return { status: 429, headers: { "retry-after": "0" }, json: { error: "Slow down" } };
  if (prompt === "Count to 1000") return { text: "1", end: "hang" };
  return `Heard: ${prompts.join(" + ")}`;
}
