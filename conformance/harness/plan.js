// Turns a scenario into the plan that a driver reads and the checks that it never sees.
import { readdirSync, readFileSync } from "node:fs";

const SCENARIOS = new URL("../scenarios/", import.meta.url);
const KEYS = ["about", "agent", "script", "files", "env", "misbehave", "steps", "wire", "dies", "except"];

/** Every scenario, with its file's stem as `name`. */
export function loadScenarios() {
  return readdirSync(SCENARIOS)
    .sort()
    .map((file) => {
      const scenario = JSON.parse(readFileSync(new URL(file, SCENARIOS), "utf8"));
      const unknown = Object.keys(scenario).find((key) => !KEYS.includes(key));
      if (unknown) throw new Error(`${file}: unknown key "${unknown}"`);
      return { name: file.replace(/\.json$/, ""), ...scenario };
    });
}

/** Why this client or transport can't meet the scenario, if it can't. */
export function exception({ except = {}, misbehave }, client, transport) {
  if (misbehave && transport !== "stdio") return "The misbehaving agent is a child process.";
  return except[client] ?? except[client.split("-")[0]] ?? except[transport];
}

/** Replaces `{{name}}`, `$repeat` and `$base64` throughout a value. */
export function expand(value, places) {
  if (typeof value === "string")
    return value.replace(/\{\{(\w+)\}\}/g, (whole, name) => places[name] ?? whole);
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map((item) => expand(item, places));
  if ("$repeat" in value) return value.$repeat[0].repeat(value.$repeat[1]);
  if ("$base64" in value) return Buffer.from(value.$base64, "base64");
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, expand(item, places)]));
}

/** The steps of a scenario for a remote client, which may not define the agent. */
export function remoteSteps(steps) {
  const defining = steps.findIndex((step) => step.definition);
  if (defining === -1) return steps;
  const refused = {
    do: "start",
    definition: steps[defining].definition,
    expect: { error: { kind: "forbidden" } },
  };
  return [...steps.slice(0, defining), refused];
}

/**
 * Numbers the steps and callbacks and takes out what they expect. `target` is how `start` reaches the agent:
 * `{file}`, `{command}` or `{url, token}`.
 */
export function compile(steps, target) {
  const checks = [];

  function number({ expect, ...node }, check) {
    const id = checks.length + 1;
    checks.push({ id, expect, ...check });
    return { id, ...node };
  }

  function compileCallback(source, label) {
    const callback = number(source, { label, isCallback: true });
    for (const key of ["steps", "onCancel"]) callback[key] &&= callback[key].map(compileStep);
    return callback;
  }

  function compileStep(source) {
    const step = number(source, { label: source.do, opens: source.do === "open" && source.session });
    if (step.do === "start") {
      Object.assign(step, { ...target, ...step });
      step.file ??= undefined;
    }
    if (step.do === "open") step.how ??= "new";
    if (step.do === "stream")
      step.record = ["events", "streamed", "types"].some((key) => source.expect?.[key]);
    step.steps &&= step.steps.map(compileStep);
    step.branches &&= step.branches.map((branch) => branch.map(compileStep));
    step.permission &&= compileCallback(step.permission, "permission handler");
    step.functions &&= step.functions.map((tool) => compileCallback(tool, `function ${tool.name}`));
    step.hooks &&= step.hooks.map((hook) => compileCallback(hook, `hook ${hook.event}`));
    return step;
  }

  const lastStart = steps.findLast((step) => step.do === "start");
  const ending = lastStart.expect?.error ? [] : [{ do: "close" }];
  return { plan: [...steps, ...ending].map(compileStep), checks };
}
