// Where the mm that was installed with this package is.
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";

export const EXECUTABLE = process.platform === "win32" ? "mm.exe" : "mm";

/** The package that holds this platform's prebuilt mm. */
export const PLATFORM_PACKAGE = `mini-me-${process.platform}-${process.arch}`;

/** Where an install from source leaves the mm that it builds. */
export const BUILT_MM = fileURLToPath(new URL(`../bin/${EXECUTABLE}`, import.meta.url));

/** @returns {string | undefined} */
export function packagedMm() {
  if (existsSync(BUILT_MM)) return BUILT_MM;
  try {
    return createRequire(import.meta.url).resolve(`${PLATFORM_PACKAGE}/bin/${EXECUTABLE}`);
  } catch (error) {
    if (/** @type {NodeJS.ErrnoException} */ (error).code === "MODULE_NOT_FOUND") return undefined;
    throw error;
  }
}
