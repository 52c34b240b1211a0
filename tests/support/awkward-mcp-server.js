// A test double: an MCP server on stdio with the habits that trip clients up. `modern` as its argument makes it
// speak only the revision that has no handshake. It notes each start, call and cancel in `mcp.log`.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";

const modern = process.argv[2] === "modern";
const note = (text) => appendFileSync("mcp.log", `${text}\n`);
const send = (frame) => console.log(JSON.stringify({ jsonrpc: "2.0", ...frame }));
const text = (words) => ({ content: [{ type: "text", text: words }] });

const tools = {
  "a.b": () => text("dotted"),
  a_b: () => text("plain"),
  ["long".repeat(20)]: () => text("long"),
  structured: () => ({ content: [], structuredContent: { n: 1 } }),
  flood: () => text("x".repeat(5_000_000)),
  fail: () => ({ ...text("it broke"), isError: true }),
  env: () => text(JSON.stringify(process.env)),
  hang: () => undefined,
  die: () => process.exit(1),
  grow() {
    tools.grown = () => text("grown");
    if (!modern) send({ method: "notifications/tools/list_changed" });
    return text("grew");
  },
};

const capabilities = { tools: { listChanged: true } };
const serverInfo = { name: "awkward", version: "1" };
const methods = {
  ...(modern
    ? {
        "server/discover": () => ({
          supportedVersions: ["2026-07-28"],
          capabilities,
          serverInfo,
          ttlMs: 0,
          cacheScope: "private",
        }),
      }
    : { initialize: () => ({ protocolVersion: "2024-11-05", capabilities, serverInfo }) }),
  "tools/list"({ cursor = "0" }) {
    const [names, from] = [Object.keys(tools), Number(cursor)];
    const page = names.slice(from, from + 4).map((name) => ({ name, inputSchema: {} }));
    return { tools: page, ...(from + 4 < names.length && { nextCursor: String(from + 4) }) };
  },
  "tools/call"({ name }) {
    note(name);
    return tools[name]();
  },
  "notifications/cancelled": () => note("cancelled"),
};

note("start");
console.log("Welcome to the awkward server!");
process.stderr.write("noise\n".repeat(50_000));
for await (const line of createInterface(process.stdin)) {
  const { id, method, params = {} } = JSON.parse(line);
  const result = methods[method]?.(params);
  if (result) send({ id, result: { ...result, ...(modern && { resultType: "complete" }) } });
  // The old kind meets what it does not know with silence.
  else if (modern && id !== undefined && !methods[method])
    send({ id, error: { code: -32601, message: "unknown" } });
}
