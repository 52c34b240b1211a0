// The version is set in the Cargo workspace. This copies it to the files that cannot derive it.
//
//   node packaging/version.js [--check]
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, VERSION } from "./project.js";

/** Each pattern matches what comes just before a copy of the version. */
const COPIES = [
  ["package.json", /^ {2}"version": "/],
  ["package-lock.json", /"name": "mini-me",\s+"version": "/],
  ["sdk/go/connection.go", /const Version = "/],
  ["sdk/nodejs/lib/connection.js", /"mini-me-nodejs", version: "/],
  ["sdk/nushell/lib/agent.nu", /mini-me-nushell, version: "/],
  ["sdk/nushell/nupm.nuon", /^ +version: "/],
  ["sdk/python/src/minime/__init__.py", /__version__ = "/],
  ["sdk/swift/Sources/MiniMe/Wire/Connection.swift", /"mini-me-swift", "version": "/],
];

function complain(message) {
  console.error(message);
  process.exitCode = 1;
}

for (const [file, before] of COPIES) {
  const text = readFileSync(join(ROOT, file), "utf8");
  const copy = new RegExp(`(?<=${before.source})[^"]+`, "gm");
  const stamped = text.replace(copy, VERSION);
  if (!copy.test(text)) complain(`${file} no longer states a version where packaging/version.js expects one`);
  if (stamped === text) continue;
  if (process.argv.includes("--check")) complain(`${file} is not at version ${VERSION}: run make version`);
  else writeFileSync(join(ROOT, file), stamped);
}
