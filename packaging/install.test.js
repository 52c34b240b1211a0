// Installs each package as docs/install.md says, and runs a turn with a tool call. Run it with make test-install.
// The git routes install the last commit.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { PLATFORM_PACKAGE } from "../sdk/nodejs/lib/packaged.js";
import { ProjectFolder } from "./project-folder.js";
import { DIST, ROOT, VERSION } from "./project.js";

const { CARGO_TARGET_DIR, CC = "cc", NU, PYTHON, SWIFT_HOME } = process.env;
const GIT_URL = pathToFileURL(ROOT).href;
const CLIENT_TARBALL = join(DIST, `mini-me-${VERSION}.tgz`);
const PLATFORM_TARBALL = join(DIST, `${PLATFORM_PACKAGE}-${VERSION}.tgz`);

function route(name, body) {
  test(name, async (t) => {
    // A route blocks for up to minutes, so the last one's result is printed first.
    await sleep(50);
    body(new ProjectFolder(t));
  });
}

/**
 * Lets a clone reuse the compiled dependencies. Cargo goes by file times, so the clone must find no build of our
 * crates, and the Makefile's `this-checkout` must not take the clone's for this checkout's.
 */
function lendTargetFolder() {
  rmSync(join(CARGO_TARGET_DIR, "checkout"), { force: true });
  const fingerprints = join(CARGO_TARGET_DIR, "release/.fingerprint");
  for (const name of readdirSync(fingerprints)) {
    if (name.startsWith("mm-")) rmSync(join(fingerprints, name), { recursive: true });
  }
}

function assertCommand(project, name) {
  const mm = project.path(name);
  assert.equal(project.run([mm, "-version"]), `mm ${VERSION}\n`);
  project.assertTurn([mm, "-config", "agent.yaml", "Go"]);
  assert.throws(() => project.run([mm, "-config", "absent.yaml", "Go"]), { status: 2 });
}

function assertPipInstalls(project, ...args) {
  project.setUp([PYTHON, "-m", "venv", "env"]);
  project.setUp(["env/bin/pip", "install", "--no-cache-dir", ...args]);
  project.copy("sdk/python/examples/run.py", "run.py");
  project.assertTurn(["env/bin/python", "run.py"]);
  assertCommand(project, "env/bin/mm");
  project.noteSize("env/bin/mm");
}

function npmInstall(project, ...args) {
  project.write("package.json", JSON.stringify({ type: "module" }));
  project.setUp(["npm", "install", "--no-audit", "--no-fund", ...args]);
}

function assertNpmInstalls(project, ...args) {
  npmInstall(project, ...args);
  project.copy("sdk/nodejs/examples/run.js", "run.js");
  project.assertTurn([process.execPath, "run.js"]);
  assertCommand(project, "node_modules/.bin/mm");
}

function buildGo(project, example, env) {
  project.setUp(["git", "clone", "--depth=1", GIT_URL, "clone"]);
  project.copy(`sdk/go/${example}/main.go`, "main.go");
  project.setUp(["go", "mod", "init", "app"]);
  project.setUp(["go", "mod", "edit", "-replace", "example.com/minime=./clone/sdk/go"]);
  project.setUp(["go", "get", "example.com/minime@v0.0.0"]);
  project.setUp(["go", "build", "-ldflags=-s", "-o", "app"], env);
  project.noteSize("app");
}

route("dist: the wheel", (project) => {
  const wheel = readdirSync(DIST).find((name) => name.endsWith(".whl"));
  assertPipInstalls(project, "--no-index", join(DIST, wheel));
});

route("dist: the npm tarballs", (project) => {
  assertNpmInstalls(project, "--offline", "--ignore-scripts", CLIENT_TARBALL, PLATFORM_TARBALL);
});

route("dist: the npm client alone names the package that it lacks", (project) => {
  npmInstall(project, "--offline", CLIENT_TARBALL);
  assert.throws(() => project.run(["node_modules/.bin/mm"]), { status: 1, stderr: RegExp(PLATFORM_PACKAGE) });
});

route("dist: the archive's mm, completions and licence", (project) => {
  const archive = project.unpackArchive();
  assertCommand(project, `${basename(archive)}/bin/mm`);
  assert.match(
    project.run(["bash", "-c", '. "$0/completions/mm.bash" && complete -p mm', archive]),
    /-F _mm/,
  );
  assert.deepEqual(readFileSync(join(archive, "LICENSE")), readFileSync(join(ROOT, "LICENSE")));
});

route("dist: the archive's Nushell module", (project) => {
  const module = JSON.stringify(join(project.unpackArchive(), "nushell/minime.nu"));
  project.assertTurn([NU, "--no-config-file", "-c", `use ${module}; minime run Go --config agent.yaml`]);
});

route("dist: the archive's C libraries", (project) => {
  const archive = project.unpackArchive();
  project.copy("crates/ffi/examples/hello.c", "hello.c");
  const compile = [CC, "hello.c", `-I${archive}/include`];
  project.setUp([...compile, `-L${archive}/lib`, `-Wl,-rpath,${archive}/lib`, "-lminime", "-o", "shared"]);
  project.assertTurn(["./shared", "agent.yaml"]);

  const system = ["-lm", "-ldl", "-lpthread"];
  project.setUp([
    ...compile,
    `${archive}/lib/libminime.a`,
    ...system,
    "-Wl,--gc-sections",
    "-s",
    "-o",
    "static",
  ]);
  rmSync(archive, { recursive: true });
  project.assertTurn(["./static", "agent.yaml"]);
  project.noteSize("static");
});

route("dist: one Go executable", (project) => {
  const archive = project.unpackArchive();
  buildGo(project, "inprocess/example", {
    CGO_ENABLED: "1",
    CGO_LDFLAGS: `-L${archive}/lib -Wl,--gc-sections`,
  });
  rmSync(archive, { recursive: true });
  project.assertTurn(["./app", "agent.yaml", "Go"]);
});

// These three clients carry no mm, so they get the archive's.

route("git: a Go module, with a replace line", (project) => {
  buildGo(project, "examples/run", { CGO_ENABLED: "0" });
  project.assertTurn(["./app"], { bin: join(project.unpackArchive(), "bin") });
});

route("git: a SwiftPM dependency", (project) => {
  const toolchain = [join(ROOT, "sdk/swift/toolchain.sh"), SWIFT_HOME];
  // SwiftPM names a package after the end of its URL.
  project.setUp(["git", "clone", "--bare", GIT_URL, "mini-me.git"]);
  project.setUp(["git", "-C", "mini-me.git", "update-ref", "refs/heads/main", "HEAD"]);
  project.write(
    "Package.swift",
    `// swift-tools-version: 6.0
    import PackageDescription
    let package = Package(
        name: "App",
        platforms: [.macOS(.v13)],
        dependencies: [.package(url: "${pathToFileURL(project.path("mini-me.git"))}", branch: "main")],
        targets: [.executableTarget(name: "App", dependencies: [.product(name: "MiniMe", package: "mini-me")])])`,
  );
  project.copy("sdk/swift/Examples/Run/main.swift", "Sources/App/main.swift");
  project.writeAgent("sdk/swift/Examples");
  project.setUp([...toolchain, "swift", "build", "-debug-info-format", "none"]);
  project.assertTurn([...toolchain, "run", ".build/debug/App"], {
    bin: join(project.unpackArchive(), "bin"),
  });
});

route("git: a cargo dependency", (project) => {
  project.setUp(["cargo", "init", "--name", "app", "--vcs", "none"]);
  project.setUp(["cargo", "add", "mini-me", "--git", GIT_URL]);
  project.copy("sdk/rust/examples/run.rs", "src/main.rs");
  project.writeAgent("examples");
  project.setUp(["cargo", "install", "--debug", "--path", ".", "--root", "."], {
    CARGO_PROFILE_DEV_DEBUG: "false",
  });
  project.assertTurn(["bin/app"], { bin: join(project.unpackArchive(), "bin") });
});

// Each of these compiles the runtime.

route("git: a cargo dependency that runs in-process", (project) => {
  project.setUp(["cargo", "init", "--name", "app", "--vcs", "none"]);
  project.setUp(["cargo", "add", "mini-me", "--git", GIT_URL, "--features", "in-process"]);
  project.setUp(["cargo", "add", "tokio", "--features", "macros,rt"]);
  project.write(
    "src/main.rs",
    `#[tokio::main(flavor = "current_thread")]
    async fn main() -> minime::Result<()> {
        let agent = minime::Agent::in_process("agent.yaml").await?;
        println!("{}", agent.run("Go").await?.text);
        Ok(())
    }`,
  );
  project.setUp(["cargo", "install", "--debug", "--path", ".", "--root", "."], {
    CARGO_PROFILE_DEV_DEBUG: "false",
  });
  project.assertTurn(["bin/app"]);
});

route("git: pip install", (project) => {
  lendTargetFolder();
  assertPipInstalls(project, `git+${GIT_URL}#subdirectory=sdk/python`);
});

route("git: npm install", (project) => {
  lendTargetFolder();
  assertNpmInstalls(project, `git+${GIT_URL}`);
  project.noteSize("node_modules/mini-me/sdk/nodejs/bin/mm");
});

route("git: cargo install", (project) => {
  lendTargetFolder();
  project.setUp(["cargo", "install", "--locked", "--git", GIT_URL, "--root", ".", "mm"]);
  assertCommand(project, "bin/mm");
  project.noteSize("bin/mm");
});
