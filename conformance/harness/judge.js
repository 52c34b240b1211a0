// Compares what a driver printed, and what crossed the wire, with what the scenario expects.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { FrameChecker, parseFrame } from "../../tests/support/frames.js";
import { mismatch } from "./match.js";

/** The complete lines of a text. A process that is killed may leave half of one. */
const linesOf = (text) => text.split("\n").slice(0, -1);

function withSummary(line) {
  if (!Array.isArray(line.events)) return line;
  const texts = line.events.filter((event) => event.type === "text").map((event) => event.text);
  const types = line.events.map((event) => event.type).filter((type, at, all) => type !== all[at - 1]);
  return { ...line, streamed: texts.join(""), types };
}

/** The faults in a driver's output. If it `dies`, only steps that expect something must have ended. */
export function judgeOutput(stdout, checks, { dies = false } = {}) {
  const stray = linesOf(stdout).find((line) => parseFrame(line)?.id === undefined);
  if (stray !== undefined) return [`the driver printed a line with no id: ${stray.slice(0, 200)}`];

  const lines = linesOf(stdout).map((line) => withSummary(JSON.parse(line)));
  const linesFor = (check) => lines.filter((line) => line.id === check.id);
  const sessions = {};
  for (const check of checks) if (check.opens) sessions[check.opens] ??= linesFor(check)[0]?.sessionId;

  function faultIn(check) {
    const seen = linesFor(check);
    if (check.isCallback) return check.expect && mismatch(check.expect, seen, sessions);
    if (seen.length === 0) return dies && !check.expect ? undefined : "it never ended";
    const success = { error: null, ...(check.label === "sh" && { status: 0 }) };
    const pattern = { ...success, ...check.expect }; // An expected `error` replaces the null.
    return seen.map((line) => mismatch(pattern, line, sessions)).find(Boolean);
  }

  return checks.flatMap((check) => {
    const fault = faultIn(check);
    return fault ? [`#${check.id} ${check.label}: ${fault}`] : [];
  });
}

function schemaFaults(sender, own, others) {
  const checker = new FrameChecker(sender);
  for (const line of others) checker.sent(parseFrame(line));
  return own.flatMap((line) => {
    const fault = checker.faultIn(parseFrame(line));
    return fault ? [`the ${sender} sent a wrong frame (${fault.slice(0, 300)}): ${line.slice(0, 300)}`] : [];
  });
}

/** The faults in the connections that the tee recorded in `logs`. */
export function judgeWire(logs, pattern = {}) {
  const connections = readdirSync(logs)
    .filter((file) => file.endsWith(".argv"))
    .sort()
    .map((file) => {
      const read = (suffix) => readFileSync(join(logs, file.replace(/argv$/, suffix)), "utf8");
      return {
        argv: JSON.parse(read("argv")),
        sent: linesOf(read("sent")),
        received: linesOf(read("received")),
      };
    });
  const faults = connections.flatMap(({ sent, received }) => [
    ...schemaFaults("client", sent, received),
    ...schemaFaults("agent", received, sent),
  ]);
  const wire = { argv: connections[0]?.argv, sent: connections.flatMap(({ sent }) => sent.map(parseFrame)) };
  return [...faults.slice(0, 3), mismatch(pattern, wire, {}, "wire")].filter(Boolean);
}
