// The names that building and testing the packages share.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { PLATFORM_PACKAGE } from "../sdk/nodejs/lib/packaged.js";

export const ROOT = fileURLToPath(new URL("..", import.meta.url)).slice(0, -1);
export const DIST = join(ROOT, "dist");

const workspace = readFileSync(join(ROOT, "Cargo.toml"), "utf8");
export const [, VERSION] = /^\[workspace\.package\].*?^version = "(.+?)"/ms.exec(workspace);

/** The archive's name without `.tar.gz`, and the folder in it. */
export const ARCHIVE = `${PLATFORM_PACKAGE}-${VERSION}`;

export const megabytes = (bytes) => `${(bytes / 1e6).toFixed(bytes < 1e5 ? 2 : 1)} MB`;
