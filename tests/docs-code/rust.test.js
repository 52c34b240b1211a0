// The README is the crate's documentation, so `cargo test` compiles every block. This runs the whole programs.
import { blocksOf, run, testBlocks } from "./harness.js";

const BUILT = `${process.env.CARGO_TARGET_DIR}/debug`;

testBlocks("rust", {
  blocks: blocksOf("rust").filter(({ code }) => code.includes("fn main()")),
  cases: [{ has: "What changed?", prints: "Heard: What changed?\n" }],

  build: (programs, folder) =>
    Promise.all(
      programs.map(async (program, at) => {
        const binary = folder.path(`block${at}`);
        folder.write({ [`block${at}.rs`]: program });
        await run([
          ...["rustc", "--edition=2024", "-Cstrip=debuginfo", "-o", binary, `${binary}.rs`],
          ...["--extern", `minime=${BUILT}/libminime.rlib`, "-L", `dependency=${BUILT}/deps`],
        ]);
        return [binary];
      }),
    ),
});
