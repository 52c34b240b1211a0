// Checks frames against ACP's published JSON Schema. Each frame is held to its own method's
// entry, since the schema's root accepts nearly anything.
import { createRequire } from "node:module";
import Ajv from "ajv/dist/2020.js";

const { $defs } = createRequire(import.meta.url)("@agentclientprotocol/sdk/schema/v1/schema.json");

const string = { type: "string" };
const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

/** The extensions of docs/protocol.md, in the schema's own notation. */
const extensions = {
  MmFunctionRequest: {
    "x-method": "_mm/function",
    "x-side": "client",
    ...object({ sessionId: string, toolCallId: string, function: string, arguments: {} }),
  },
  MmHookRequest: {
    "x-method": "_mm/hook",
    "x-side": "client",
    ...object({ sessionId: string, function: string, input: object({ hook_event_name: string }) }),
  },
  MmFunctionResponse: { "x-method": "_mm/function", "x-side": "client", ...object({ value: {} }) },
  MmHookResponse: { "x-method": "_mm/hook", "x-side": "client", type: "object" },
  SteeringRequest: {
    "x-method": "_session/steering",
    "x-side": "agent",
    ...object({ sessionId: string, prompt: $defs.PromptRequest.properties.prompt }),
  },
  SteeringResponse: {
    "x-method": "_session/steering",
    "x-side": "agent",
    ...object({ outcome: { enum: ["injected", "promptRequired"] } }),
  },
};

const definitions = { ...$defs, ...extensions };
const ajv = new Ajv({ strict: false, validateFormats: false, inlineRefs: false });
ajv.addSchema({ $id: "acp", $defs: definitions });

/** The name of the definition for one `shape` (Request, Response or Notification) of a method. */
function definitionOf(method, shape, sender) {
  // x-side is the side that serves the method: it sends the response, and never the request.
  const receiver = sender === "agent" ? "client" : "agent";
  const wrongSide = shape === "Response" ? receiver : sender;
  return Object.keys(definitions).find((name) => {
    const definition = definitions[name];
    return name.endsWith(shape) && definition["x-method"] === method && definition["x-side"] !== wrongSide;
  });
}

function faultAgainst(name, value) {
  const validate = ajv.getSchema(`acp#/$defs/${name}`);
  return validate(value) ? undefined : ajv.errorsText(validate.errors, { dataVar: name });
}

/** Follows one side of one connection, since a response is judged by the request that it answers. */
export class FrameChecker {
  #methodsById = new Map();
  #sender;

  /** `sender` is the side whose frames are judged: "agent" or "client". */
  constructor(sender = "agent") {
    this.#sender = sender;
  }

  /** Notes a frame that was sent to that side. */
  sent(frame) {
    if (frame?.method !== undefined && frame.id !== undefined) this.#methodsById.set(frame.id, frame.method);
  }

  /** What is wrong with a frame from that side, or undefined if nothing is. */
  faultIn(frame) {
    if (frame?.jsonrpc !== "2.0") return 'jsonrpc must be "2.0"';
    if ("method" in frame) {
      const shape = "id" in frame ? "Request" : "Notification";
      const name = definitionOf(frame.method, shape, this.#sender);
      return name ? faultAgainst(name, frame.params) : `the ${this.#sender} has no ${shape} ${frame.method}`;
    }
    if (!("id" in frame)) return "a response needs an id";
    if ("result" in frame === "error" in frame) return "a response needs either a result or an error";

    const method = this.#methodsById.get(frame.id);
    this.#methodsById.delete(frame.id);
    // An error may answer a frame too broken to have been noted.
    if ("error" in frame) return faultAgainst("Error", frame.error);
    if (method === undefined) return `no open request has the id ${JSON.stringify(frame.id)}`;
    const name = definitionOf(method, "Response", this.#sender);
    return name ? faultAgainst(name, frame.result) : `the ${this.#sender} has no Response ${method}`;
  }
}

/** The frame in a line, or undefined if it is not JSON. */
export function parseFrame(line) {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

/** Returns a function that takes chunks of bytes and calls `onLine` with each complete line. */
export function lineSplitter(onLine) {
  let parts = [];
  return (chunk) => {
    let start = 0;
    for (let end; (end = chunk.indexOf(0x0a, start)) !== -1; start = end + 1) {
      const line = Buffer.concat([...parts, chunk.subarray(start, end)]).toString();
      parts = [];
      onLine(line);
    }
    parts.push(chunk.subarray(start));
  };
}
