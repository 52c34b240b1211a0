// Stands in for `mm` and records what passes: `node tee.js LOG_FOLDER MM ARGS...`. It keeps back-pressure, and
// ends as `mm` ends.
import { spawn } from "node:child_process";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const [logs, mm, ...args] = process.argv.slice(2);
const child = spawn(mm, args, { stdio: ["pipe", "pipe", "inherit"] });

const stem = join(logs, `${Date.now()}-${child.pid}`);
writeFileSync(join(logs, "pid"), String(child.pid));
writeFileSync(`${stem}.argv`, JSON.stringify(args));

function relay(source, sink, file) {
  writeFileSync(file, "");
  source.on("data", (chunk) => appendFileSync(file, chunk)).pipe(sink);
  sink.on("error", () => source.destroy());
}
relay(process.stdin, child.stdin, `${stem}.sent`);
relay(child.stdout, process.stdout, `${stem}.received`);

child.on("close", (status, signal) => {
  process.stdout.write("", () => (signal ? process.kill(process.pid, signal) : process.exit(status)));
});
