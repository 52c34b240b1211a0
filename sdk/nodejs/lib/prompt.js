// What a prompt is made of.
import { isUtf8 } from "node:buffer";
import { readFile, stat } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { MiniMeError } from "./errors.js";
import { MESSAGE_LIMIT } from "./rpc.js";

/** @import * as api from "../minime.js" */
/** @import { Connection } from "./connection.js" */

/** How the first bytes of each format read as Latin-1. */
const SIGNATURES = Object.entries({
  "image/png": /^\x89PNG/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/gif": /^GIF8[79]a/,
  "image/webp": /^RIFF.{4}WEBP/s,
  "application/pdf": /^%PDF-/,
});

/**
 * @param {api.Prompt} prompt
 * @param {Connection} connection
 * @returns {api.ContentBlock[]}
 */
export function toBlocks(prompt, connection) {
  return [prompt].flat().map((part) => {
    if (typeof part === "string") return { type: "text", text: part };
    if (typeof part?.type !== "string") {
      throw new TypeError("a prompt is made of strings and content blocks; is an await missing?");
    }
    if (part.type === "image") connection.require("images");
    if (part.type === "resource") connection.require("attached files");
    return part;
  });
}

/** @type {typeof api.image} */
export async function image(source) {
  const bytes = source instanceof Uint8Array ? Buffer.from(source) : await readAttachment(source);
  const mimeType = mimeTypeOf(bytes);
  if (!mimeType?.startsWith("image/")) {
    throw new TypeError(
      `${source instanceof Uint8Array ? "this" : source} is not a PNG, JPEG, GIF or WebP image`,
    );
  }
  return { type: "image", mimeType, data: bytes.toString("base64") };
}

/**
 * The content is embedded, since the agent may be remote, or confined to another folder.
 * @type {typeof api.file}
 */
export async function file(path) {
  const bytes = await readAttachment(path);
  const uri = String(path instanceof URL ? path : pathToFileURL(path));
  const mimeType = mimeTypeOf(bytes);
  const isText = !mimeType && isUtf8(bytes) && !bytes.includes(0);
  const content = isText ? { text: bytes.toString() } : { mimeType, blob: bytes.toString("base64") };
  return { type: "resource", resource: { uri, ...content } };
}

/** @param {string | URL} path */
async function readAttachment(path) {
  if ((await stat(path)).size > MESSAGE_LIMIT) {
    throw new MiniMeError("limit", `${path} is over the protocol's limit of 64 MiB`);
  }
  return readFile(path);
}

/** @param {Buffer} bytes */
function mimeTypeOf(bytes) {
  const head = bytes.toString("latin1", 0, 12);
  return SIGNATURES.find(([, signature]) => signature.test(head))?.[0];
}
