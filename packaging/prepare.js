// npm's `prepare` script. When another project installs this one from a git URL or a clone, it builds mm.
import { spawnSync } from "node:child_process";
import { copyFileSync, realpathSync } from "node:fs";
import { BUILT_MM } from "../sdk/nodejs/lib/packaged.js";

// npm also runs it when it installs this project's own development tools.
const project = process.env.npm_config_local_prefix;
if (project && realpathSync(project) === realpathSync(".")) process.exit();

const { error, status, stdout } = spawnSync(
  "cargo",
  ["build", "--locked", "--release", "-p", "mm", "--message-format=json-render-diagnostics"],
  { stdio: ["ignore", "pipe", "inherit"], encoding: "utf8", maxBuffer: Infinity },
);
if (error) console.error(`Installing mini-me from source needs Rust's cargo: ${error.message}`);
if (status !== 0) process.exit(1);

const messages = stdout
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));
copyFileSync(messages.findLast((message) => message.executable).executable, BUILT_MM);
