// Prepares an agent in code for the wire, where each function travels as an id. The runtime checks the rest.
import { messageOf } from "./errors.js";
import { parse, toJsonSchema } from "./schema.js";

/** @import * as api from "../minime.js" */

/**
 * The program's functions by id. Each answers a request, `_mm/function` or `_mm/hook`.
 * @typedef {Map<string, (params: any, context: api.CallbackContext) => Promise<object>>} Callbacks
 */

/** @type {typeof api.tool} */
export const tool = (definition) => definition;

/**
 * The definition as JSON, or undefined if it says nothing. Its functions are added to `callbacks`.
 * @param {api.Definition} definition
 * @param {Callbacks} callbacks
 */
export function encodeDefinition(definition, callbacks) {
  const isEmpty = Object.values(definition).every((value) => value === undefined);
  if (isEmpty) return undefined;
  const encoded = encodeAgent(definition, callbacks);
  refuseFunctions(encoded, []);
  return encoded;
}

/**
 * JSON would drop a function, so that a misspelt onPermission, or a function as a rule, would pass unseen.
 * @param {unknown} value
 * @param {string[]} path
 */
function refuseFunctions(value, path) {
  if (typeof value === "function")
    throw new TypeError(`${path.join(".")} is not an option that takes a function`);
  if (typeof value !== "object" || value === null) return;
  for (const [key, item] of Object.entries(value)) refuseFunctions(item, [...path, key]);
}

/**
 * @param {api.Definition} definition
 * @param {Callbacks} callbacks
 * @returns {object}
 */
function encodeAgent({ tools, hooks, agents, ...keys }, callbacks) {
  return {
    ...keys,
    tools: tools && listAt("tools", tools).map((entry) => encodeTool(entry, callbacks)),
    hooks: mapValues(
      hooks,
      (list, event) => list && listAt(event, list).map((hook) => encodeHook(hook, callbacks)),
    ),
    agents: mapValues(agents, (agent, name) => {
      if (agent instanceof URL) throw new TypeError(`agents.${name} is a path or a definition, not a URL`);
      return typeof agent === "string" ? agent : encodeAgent(agent, callbacks);
    }),
  };
}

/**
 * @param {NonNullable<api.Definition["tools"]>[number]} entry
 * @param {Callbacks} callbacks
 */
function encodeTool(entry, callbacks) {
  if (typeof entry === "function") throw new TypeError("wrap a function in tool({ name, description, run })");
  if (typeof entry === "string" || typeof entry.run !== "function") return entry;
  const { run, parameters, ...keys } = /** @type {api.FunctionTool} */ (entry);
  const id = register(callbacks, async (params, context) => {
    const args = await parse(parameters, params.arguments);
    return { value: (await run.call(entry, args, { ...context, callId: params.toolCallId })) ?? null };
  });
  try {
    return { ...keys, parameters: parameters && toJsonSchema(parameters), function: id };
  } catch (cause) {
    throw new TypeError(`tool ${keys.name}: ${messageOf(cause)}`, { cause });
  }
}

/**
 * @param {api.Hook | api.HookCallback} hook
 * @param {Callbacks} callbacks
 */
function encodeHook(hook, callbacks) {
  const { run, ...keys } = typeof hook === "function" ? { run: hook } : hook;
  if (typeof run !== "function") return hook;
  const id = register(callbacks, async ({ input }, context) => ({
    output: (await run(input, context)) ?? null,
  }));
  return { ...keys, function: id };
}

/**
 * @param {Callbacks} callbacks
 * @param {NonNullable<ReturnType<Callbacks["get"]>>} callback
 */
function register(callbacks, callback) {
  const id = `f${callbacks.size + 1}`;
  callbacks.set(id, callback);
  return id;
}

/**
 * @template T
 * @param {string} key
 * @param {readonly T[]} value
 * @returns {readonly T[]}
 */
function listAt(key, value) {
  if (!Array.isArray(value)) throw new TypeError(`${key} must be an array`);
  return value;
}

/**
 * @template T
 * @param {Record<string, T> | undefined} record
 * @param {(value: T, key: string) => unknown} change
 */
function mapValues(record, change) {
  return (
    record && Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]))
  );
}
