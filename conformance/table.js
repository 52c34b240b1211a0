// Prints scenarios by client in Markdown, from the latest run of each.
import { loadScenarios } from "./harness/plan.js";
import { loadResults } from "./harness/results.js";

const results = loadResults();
const reasons = [];

function cell(outcome = "not run") {
  if (!outcome.except) return outcome;
  if (!reasons.includes(outcome.except)) reasons.push(outcome.except);
  return `(${reasons.indexOf(outcome.except) + 1})`;
}

const row = (cells) => console.log(`| ${cells.join(" | ")} |`);
row(["Scenario", ...results.map(([column]) => column)]);
row(["---", ...results.map(() => "---")]);
for (const { name } of loadScenarios()) row([name, ...results.map(([, outcomes]) => cell(outcomes[name]))]);
console.log();
reasons.forEach((reason, index) => console.log(`${index + 1}. ${reason}`));
