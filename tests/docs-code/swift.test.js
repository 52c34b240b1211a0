import { readdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/scratch.js";
import { run, testBlocks } from "./harness.js";

const { SWIFT_HOME } = process.env;
const TOOLCHAIN = [join(ROOT, "sdk/swift/toolchain.sh"), SWIFT_HOME];
// The module cache works only under the path at which it was made.
const BUILT = realpathSync(`${SWIFT_HOME}/build/debug`);
const swiftc = (...args) =>
  run([...TOOLCHAIN, "swift", "--driver-mode=swiftc", "-swift-version", "6", ...args]);

const STARTED = `let agent = try await Agent.start("agent.yaml")`;

const main = (programs) => `import Foundation
import MiniMe

struct Orders { func find(_ id: String) async throws -> String { id + " shipped" } }

${programs.map((program, at) => `func block${at}() async throws {\n${program.replace("import MiniMe", "")}\n}`).join("\n")}

try await [${programs.map((_, at) => `block${at}`)}][Int(CommandLine.arguments[1])!]()`;

async function parse(code, folder) {
  folder.write({ "Package.swift": `let package = Package(name: "App",\n${code})` });
  await swiftc("-parse", folder.path("Package.swift"));
}

testBlocks("swift", {
  cases: [
    { has: "import MiniMe", prints: "Heard: What changed?\n" },
    { has: ".package(", only: ["parses", parse] },
    {
      has: "agent.stream(",
      before: `${STARTED}; let screenshot = URL(filePath: "screen.png"), log = URL(filePath: "build.log")`,
      after: "print(reply.text)",
      prints: /^Heard: Explain it.*end_?turn.*\nHeard: What changed\?\n$/i,
      modelSees: /image\/png.*It broke/,
    },
    { has: ".refuse(", after: `print(try await agent.run("Tidy up").text)`, prints: /Read only/ },
    {
      has: "newSession(",
      before: STARTED,
      after: `print(injected, try await again.run("Again").text)`,
      prints: "false Heard: Hello + Again\n",
    },
    {
      has: "order_status",
      before: "let orders = Orders(), frozen = true",
      after: "print(delivery.shipped)",
      prints: "true\n",
      modelSees: /Code freeze/,
    },
    {
      has: "Agent.connect(",
      before: `let token = ProcessInfo.processInfo.environment["TOKEN"]!`,
      after: `print(try await goose.run("One").text, try await remote.run("Two").text)`,
      prints: "Heard: One Heard: Two\n",
    },
  ],

  // It links the library as the package's own build left it.
  async build(programs, folder) {
    folder.write({ "main.swift": main(programs) });
    const objects = readdirSync(`${BUILT}/MiniMe.build`).filter((name) => name.endsWith(".swift.o"));
    await swiftc(
      ...["-I", `${BUILT}/Modules`, "-module-cache-path", `${BUILT}/ModuleCache`],
      ...["-o", folder.path("blocks"), folder.path("main.swift")],
      ...objects.map((name) => `${BUILT}/MiniMe.build/${name}`),
    );
    return programs.map((_, at) => [...TOOLCHAIN, "run", folder.path("blocks"), `${at}`]);
  },
});
