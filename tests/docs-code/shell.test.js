// These blocks build and install.
import { test } from "node:test";
import { blocksOf, run } from "./harness.js";

for (const { place, code } of blocksOf("sh")) {
  test(`${place} parses, and is not run`, () => run(["sh", "-n", "-c", code]));
}
