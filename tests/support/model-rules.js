// What the strictest providers and chat templates demand of a request. See model-server.js.

const NAME = /^[\w-]{1,64}$/;

/** Why a request would be refused, if it would be. `issuedIds` are the call ids that this server made. */
export function faultIn({ api, body, headers }, issuedIds) {
  try {
    demand(body.model && body.stream === true, "model and stream must be set");
    demand(body.tools === undefined || body.tools.length > 0, "tools must not be empty");
    const { steps, tools, choice } = { chat, anthropic, responses }[api](body, headers);
    for (const { name, schema } of tools) {
      demand(NAME.test(name), `the tool name ${name} is not allowed`);
      demand(schema?.type === "object", `the schema of ${name} must have type: object`);
      demand(
        schema.properties && !(schema.anyOf || schema.oneOf || schema.allOf),
        `the root of ${name} must be plain`,
      );
      JSON.stringify(schema, (_, inner) => {
        demand(
          inner?.type !== "array" || isObject(inner.items),
          `an array in ${name} has no schema for its items`,
        );
        return inner;
      });
    }
    const names = new Set(tools.map(({ name }) => name));
    demand(names.size === tools.length, "two tools have one name");
    demand(choice === undefined || names.has(choice), "the chosen tool is not on offer");
    checkOrder(steps, issuedIds);
  } catch (error) {
    return error.message;
  }
}

function demand(condition, message) {
  if (!condition) throw new Error(message);
}

const isObject = (value) => value?.constructor === Object;
const isBlank = (content) => !content?.length || (typeof content === "string" && !content.trim());

/** Steps are `{role: "user"}`, `{role: "assistant", calls: [{id, name, input}]}` and `{role: "tool", id}`. */
function checkOrder(steps, issuedIds) {
  const follows = { start: ["user"], user: ["assistant"], assistant: ["user"], tool: ["assistant"] };
  const seen = new Set();
  let open = [];
  let last = "start";
  for (const { role, id, calls = [] } of steps) {
    if (open.length) demand(role === "tool" && id === open[0], `the call ${open[0]} has no result`);
    else demand(follows[last].includes(role), `a ${role} message cannot follow ${last}`);
    open = role === "tool" ? open.slice(1) : calls.map((call) => call.id);
    for (const { id, name, input } of calls) {
      demand(issuedIds.has(id) || /^[a-zA-Z0-9]{9}$/.test(id), `the id ${id} is not nine alphanumerics`);
      demand(!seen.has(id), `the id ${id} is used twice`);
      demand(NAME.test(name), `the call's name ${name} is not allowed`);
      demand(isObject(input), `the arguments of ${id} are no object`);
      seen.add(id);
    }
    last = role;
  }
  demand(!open.length, `the call ${open[0]} has no result`);
  demand(last === "user" || last === "tool", `the messages cannot end with ${last}`);
}

function chat({ messages, tools = [], tool_choice }) {
  const steps = messages.map(({ role, content, tool_calls, tool_call_id }) => {
    demand(tool_calls === undefined || tool_calls.length > 0, "tool_calls must not be empty");
    demand(tool_calls || !isBlank(content), `a ${role} message has no content`);
    demand(role === "user" || !Array.isArray(content), `a ${role} message must be text`);
    const calls = tool_calls?.map(({ id, type, function: { name, arguments: json } }) => {
      demand(type === "function", "a call must have type: function");
      return { id, name, input: JSON.parse(json) };
    });
    return { role, calls, id: tool_call_id };
  });
  return {
    steps: steps.slice(steps[0]?.role === "system" ? 1 : 0),
    tools: tools.map(({ function: { name, parameters } }) => ({ name, schema: parameters })),
    choice: tool_choice?.function?.name,
  };
}

function anthropic({ messages, system = [], tools = [], tool_choice, max_tokens, thinking }, headers) {
  demand(headers["anthropic-version"], "anthropic-version must be set");
  demand(max_tokens > (thinking?.budget_tokens ?? 0), "max_tokens must be set, and above the budget");
  const blocks = [...system, ...messages.flatMap(({ content }) => content)];
  demand(blocks.filter((block) => block.cache_control).length <= 4, "at most 4 blocks can be cached");
  for (const { type, text, signature } of blocks) {
    demand(type !== "text" || !isBlank(text), "a text block is blank");
    demand(type !== "thinking" || signature, "a thinking block is not signed");
  }
  const steps = messages.flatMap(({ role, content }, index) => {
    demand(content.length > 0, `a ${role} message has no content`);
    demand(role !== messages[index - 1]?.role, `two ${role} messages in a row`);
    if (role === "assistant") return { role, calls: content.filter(({ type }) => type === "tool_use") };
    if (content[0].type !== "tool_result") return { role };
    return content.map(({ tool_use_id }) => ({ role: "tool", id: tool_use_id }));
  });
  for (const { id } of steps) demand(id === undefined || NAME.test(id), `the id ${id} is not allowed`);
  return {
    steps,
    tools: tools.map(({ name, input_schema }) => ({ name, schema: input_schema })),
    choice: tool_choice?.name,
  };
}

function responses({ input, tools = [], tool_choice, store }) {
  const steps = [];
  input.forEach(({ type, role, content, call_id: id, name, arguments: json, encrypted_content }, index) => {
    demand(type !== "message" || !isBlank(content), `a ${role} message has no content`);
    if (role === "user") return steps.push({ role });
    if (type === "function_call_output") return steps.push({ role: "tool", id });
    if (steps.at(-1)?.role !== "assistant") steps.push({ role: "assistant", calls: [] });
    if (type === "function_call") steps.at(-1).calls.push({ id, name, input: JSON.parse(json) });
    if (type !== "reasoning") return;
    demand(store !== false || encrypted_content, "an item that was not stored cannot be found");
    demand(input[index + 1]?.id, "an item lacks the one that followed it");
  });
  return {
    steps,
    tools: tools.map(({ name, parameters }) => ({ name, schema: parameters })),
    choice: tool_choice?.name,
  };
}
