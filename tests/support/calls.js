// Has the scripted test double make tool calls, and shows what became of them.
import { choose, startMm } from "./peer.js";

/** A scripted reply that makes calls, each given as `[name, arguments]`. */
export const calling = (...calls) => ({
  calls: calls.map(([name, given = {}]) => ({ name, arguments: given })),
});

/** A `shell` call. */
export const sh = (command) => ["shell", { command }];

/**
 * Runs one turn in which the model makes `calls`, and answers each question with the option `answer`.
 * `before(folder)` runs first. Resolves to the turn, `mm`, and the calls that were `asked` about.
 */
export async function runCalls(t, calls, { answer = "reject_once", before, session, ...options } = {}) {
  const mm = await startMm(t, { script: [calling(...calls), { text: "Done" }], ...options });
  const asked = [];
  mm.handle("session/request_permission", (params) => {
    asked.push(params.toolCall);
    return choose(answer)(params);
  });
  await before?.(mm.folder);
  const turn = await mm.prompt("Go", { sessionId: await mm.newSession(session?.(mm.folder)) });
  return { ...turn, mm, folder: mm.folder, asked, outputs: turn.toolCalls.map((call) => call.output) };
}

/** What became of each call of {@link runCalls}: `asked`, `denied` or `ran`. */
export function verdicts({ toolCalls, asked }) {
  return toolCalls.map(({ toolCallId, output }) => {
    if (asked.some((call) => call.toolCallId === toolCallId)) return "asked";
    return output.startsWith("Refused") ? "denied" : "ran";
  });
}
