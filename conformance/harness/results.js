// Where each run of the whole suite leaves its outcomes, for the table.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const FOLDER = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "mini-me/conformance");

export function saveResults(column, outcomes) {
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(join(FOLDER, column), JSON.stringify(outcomes));
}

/** `[column, {scenario: outcome}]` for each client and transport that has run. */
export function loadResults() {
  const columns = existsSync(FOLDER) ? readdirSync(FOLDER).sort() : [];
  return columns.map((column) => [column, JSON.parse(readFileSync(join(FOLDER, column), "utf8"))]);
}
