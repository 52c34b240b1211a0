#!/usr/bin/env node
// The package's `mm` command. It heeds neither MM_BIN nor PATH, as both may lead back here.
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";
import { packagedMm, PLATFORM_PACKAGE } from "../lib/packaged.js";

/** @type {(message: string) => never} */
const fail = (message) => {
  console.error(`mm: ${message}`);
  process.exit(1);
};

const mm =
  packagedMm() ?? fail(`the program is missing: install the ${PLATFORM_PACKAGE} tarball beside mini-me`);
const child = spawn(mm, process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => fail(`cannot start ${mm}: ${error.message}`));
child.on("exit", (status, signal) => process.exit(signal ? 128 + constants.signals[signal] : status));

process.on("SIGTERM", () => child.kill("SIGTERM"));
process.on("SIGHUP", () => child.kill("SIGHUP"));
process.on("SIGINT", () => {
  // A terminal sends Ctrl-C to mm itself, which must not get it twice.
  if (![0, 1, 2].some(isatty)) child.kill("SIGINT");
});
