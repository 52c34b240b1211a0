// Packs a release build into dist/: a wheel, two npm tarballs and an archive. It needs maturin on PATH.
//
//   node packaging/dist.js RELEASE_FOLDER
import { execFileSync, execSync } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { EXECUTABLE, PLATFORM_PACKAGE } from "../sdk/nodejs/lib/packaged.js";
import { ARCHIVE, DIST, megabytes, ROOT, VERSION } from "./project.js";

const SIZE_LIMIT = 40e6;
const PLATFORMS = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64", "win32-x64"];
const LIBRARIES = {
  darwin: ["libminime.a", "libminime.dylib"],
  linux: ["libminime.a", "libminime.so"],
  win32: ["minime.lib", "minime.dll", "minime.dll.lib"],
}[process.platform];
const COMPLETIONS = { bash: "mm.bash", elvish: "mm.elv", fish: "mm.fish", powershell: "_mm.ps1", zsh: "_mm" };

const release = resolve(process.argv[2]);
const mm = join(release, EXECUTABLE);
const stage = join(DIST, "stage");
const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));

const run = (program, args, cwd) =>
  execFileSync(program, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });

/** Makes a folder that holds the licence and `files`, which maps each path in it to its source. */
function stageFolder(name, files) {
  const folder = join(stage, name);
  for (const [path, source] of Object.entries({ LICENSE: "LICENSE", ...files })) {
    cpSync(resolve(ROOT, source), join(folder, path), { recursive: true });
  }
  return folder;
}

function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

/** maturin finds mm already built, and takes the wheel's manylinux tag from the symbols in it. */
function packWheel() {
  run("maturin", ["build", "--release", "--out", DIST], join(ROOT, "sdk/python"));
}

function npmPack(folder, fields) {
  write(join(folder, "package.json"), `${JSON.stringify(fields, null, 2)}\n`);
  // Through a shell, as npm is a batch file on Windows.
  execSync("npm pack --loglevel=warn --pack-destination ../..", { cwd: folder });
}

function packNpmClient() {
  const files = manifest.files.map((path) => (path === "sdk/nodejs/bin" ? manifest.bin.mm : path));
  const eachPlatform = (value) => Object.fromEntries(PLATFORMS.map((name) => [`mini-me-${name}`, value]));
  npmPack(stageFolder("client", Object.fromEntries(files.map((path) => [path, path]))), {
    ...manifest,
    scripts: undefined,
    devDependencies: undefined,
    prettier: undefined,
    // Not optionalDependencies: npm would install whatever a stranger has published under these names.
    peerDependencies: { ...manifest.peerDependencies, ...eachPlatform(VERSION) },
    peerDependenciesMeta: { ...manifest.peerDependenciesMeta, ...eachPlatform({ optional: true }) },
  });
}

function packNpmPlatform() {
  npmPack(stageFolder("platform", { [`bin/${EXECUTABLE}`]: mm }), {
    name: PLATFORM_PACKAGE,
    version: VERSION,
    description: `The mm runtime of mini-me, for ${process.platform} on ${process.arch}`,
    license: manifest.license,
    os: [process.platform],
    cpu: [process.arch],
    libc: process.platform === "linux" ? ["glibc"] : undefined,
    preferUnplugged: true,
  });
}

function packArchive() {
  const nushell = ["minime.nu", "nupm.nuon", "commands", "lib"];
  const folder = stageFolder(ARCHIVE, {
    [`bin/${EXECUTABLE}`]: mm,
    include: "crates/ffi/include",
    ...Object.fromEntries(LIBRARIES.map((name) => [`lib/${name}`, join(release, name)])),
    ...Object.fromEntries(nushell.map((name) => [`nushell/${name}`, `sdk/nushell/${name}`])),
  });
  for (const [shell, name] of Object.entries(COMPLETIONS)) {
    write(join(folder, "completions", name), run(mm, ["-completions", shell]));
  }
  // The Nushell module looks for bin/mm beside itself.
  if (process.platform !== "win32") symlinkSync("../bin", join(folder, "nushell/bin"));
  // Otherwise a program would look for the library where it was built.
  if (process.platform === "darwin") {
    run("install_name_tool", ["-id", "@rpath/libminime.dylib", "lib/libminime.dylib"], folder);
  }
  run("tar", ["-czf", `../${ARCHIVE}.tar.gz`, ARCHIVE], stage);
}

/** The oldest glibc that has every symbol version that `file` asks for. */
function glibcFloor(file) {
  const versions = run("readelf", ["--version-info", file]).matchAll(/Name: GLIBC_2\.(\d+)/g);
  return `2.${Math.max(...Array.from(versions, ([, minor]) => Number(minor)))}`;
}

function report() {
  const show = (name, path) => console.log(`${megabytes(statSync(path).size).padStart(9)}  ${name}`);
  for (const name of readdirSync(DIST)) show(`dist/${name}`, join(DIST, name));
  for (const name of [EXECUTABLE, ...LIBRARIES]) {
    const path = join(release, name);
    const hasFloor = process.platform === "linux" && !name.endsWith(".a");
    show(hasFloor ? `${name}, for glibc ${glibcFloor(path)} or later` : name, path);
  }
}

const { size } = statSync(mm);
if (!(size < SIZE_LIMIT)) {
  console.error(`${mm} is ${megabytes(size)}, and must stay under ${megabytes(SIZE_LIMIT)}`);
  process.exit(1);
}
rmSync(DIST, { recursive: true, force: true });
packWheel();
packNpmClient();
packNpmPlatform();
packArchive();
rmSync(stage, { recursive: true });
report();
