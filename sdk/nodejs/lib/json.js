// JSON that loses nothing in silence: large integers keep their digits, and a Map or a Set its content.
// Node.js 20 has neither `JSON.rawJSON` nor a reviver's source text, so digits pass through as marked strings.

/** Begins a string that stands for an integer. It is random so that no real text does. */
const MARK = `integer${Math.random().toString(36).slice(2)}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

const MAYBE_UNSAFE = /[:,[]\s*-?\d{16}/;
const ESCAPED_SURROGATE = /\\ud[89a-f]/i;

/** @param {unknown} value */
export function encode(value) {
  return JSON.stringify(value, toWire).replace(MARKED, "$1");
}

/**
 * Gives undefined for text that isn't JSON. An integer that a number can't be trusted with becomes a BigInt.
 * @param {string} text
 */
export function decode(text) {
  try {
    if (MAYBE_UNSAFE.test(text)) return JSON.parse(markUnsafeIntegers(text), fromWire);
    return JSON.parse(text, ESCAPED_SURROGATE.test(text) ? fromWire : undefined);
  } catch {
    return undefined;
  }
}

/** @type {(key: string, value: unknown) => unknown} */
function toWire(_, value) {
  // Half of a surrogate pair can be written in JSON but not in UTF-8, and strict peers drop the whole frame.
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "bigint") return `${MARK}${value}`;
  if (value instanceof Set) return [...value];
  if (value instanceof Map) {
    const hasNames = [...value.keys()].every((key) => typeof key === "string");
    return hasNames ? Object.fromEntries(value) : [...value];
  }
  return value;
}

/** @type {(key: string, value: unknown) => unknown} */
function fromWire(_, value) {
  if (typeof value !== "string") return value;
  return value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value.toWellFormed();
}

/** @param {string} text */
function markUnsafeIntegers(text) {
  // A pattern for a whole string would overflow the stack on a long one.
  let inString = false;
  return text.replace(/\\["\\]|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    const isUnsafe = !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
    return isUnsafe ? `"${MARK}${token}"` : token;
  });
}
