// A test double for a model server that answers at once, in a process of its own. It prints its port.
// The last words of the prompt choose the reply: `stream N` sends N deltas, `drip N` sends N deltas over ten
// seconds, `hang` sends one and stalls, `call N` calls the tool `noop` N times, and anything else gets one delta.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const event = (delta, finish_reason = null) =>
  `data: ${JSON.stringify({ id: "c", object: "chat.completion.chunk", created: 0, model: "x", choices: [{ index: 0, delta, finish_reason }] })}\n\n`;
const WORD = event({ content: "word " });
const END = `${event({}, "stop")}data: [DONE]\n\n`;

async function answer(request, response) {
  const body = await buffer(request);
  if (request.method !== "POST") return response.end('{"object":"list","data":[]}');
  const at = body.lastIndexOf("bench:");
  const [, kind, count] = /^bench:(\w+) ?(\d*)/.exec(body.toString("latin1", at, at + 40)) ?? [];
  response.setHeader("content-type", "text/event-stream");
  if (kind === "hang") return response.write(WORD);
  if (kind === "call" && body.toString().split('"role":"tool"').length <= count) {
    const call = { index: 0, id: `c${body.length}`, function: { name: "noop", arguments: "{}" } };
    return response.end(event({ tool_calls: [call] }) + END);
  }
  for (let left = kind === "stream" || kind === "drip" ? count - 1 : 0; left > 0; left--) {
    response.write(WORD);
    if (kind === "drip") await sleep(10_000 / count);
  }
  response.end(WORD + END);
}

const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) =>
  answer(request, response).catch(() => response.destroy()),
);
server.listen({ host: "127.0.0.1", port: 0, backlog: 16_384 }, () => console.log(server.address().port));
process.stdin.resume().on("end", () => process.exit());
