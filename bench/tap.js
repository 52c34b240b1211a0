#!/usr/bin/env node
// Stands between a client and `mm` (TAP_MM), and times each host function: from just before it writes mm's request
// to the client until it has read the answer. It saves the milliseconds in the file TAP_TIMES.
import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { lineSplitter } from "../tests/support/frames.js";

const mm = spawn(process.env.TAP_MM, process.argv.slice(2), { stdio: ["pipe", "pipe", "inherit"] });
const asked = new Map();
const took = [];

function toClient(line) {
  const { id, method } = JSON.parse(line);
  if (method === "_mm/function") asked.set(id, performance.now());
  process.stdout.write(`${line}\n`);
}

function toMm(line) {
  const now = performance.now();
  const { id, method } = JSON.parse(line);
  if (method === undefined && asked.has(id)) took.push(now - asked.get(id));
  mm.stdin.write(`${line}\n`);
}

mm.stdout.on("data", lineSplitter(toClient));
process.stdin.on("data", lineSplitter(toMm)).on("end", () => mm.stdin.end());
mm.on("close", (status) => {
  writeFileSync(process.env.TAP_TIMES, JSON.stringify(took));
  process.exit(status ?? 1);
});
