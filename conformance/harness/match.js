// The patterns of a scenario's expectations.

function show(value) {
  const text = JSON.stringify(value ?? null);
  return text.length > 400 ? `${text.slice(0, 400)}… (${text.length} characters)` : text;
}

/** How `actual` differs from `pattern`, or undefined if it matches. `sessions` maps names to ids. */
export function mismatch(pattern, actual, sessions = {}, path = "") {
  const matches = (pattern, actual) => mismatch(pattern, actual, sessions) === undefined;
  const unless = (ok) => (ok ? undefined : `${path || "it"} is ${show(actual)}, expected ${show(pattern)}`);

  if (pattern === null || typeof pattern !== "object") return unless(pattern === (actual ?? null));
  if ("$match" in pattern)
    return unless(typeof actual === "string" && RegExp(pattern.$match, "s").test(actual));
  if ("$oneOf" in pattern) return unless(pattern.$oneOf.some((option) => matches(option, actual)));
  if ("$not" in pattern) return unless(!matches(pattern.$not, actual));
  if ("$session" in pattern)
    return unless(typeof actual === "string" && actual === sessions[pattern.$session]);
  if ("$has" in pattern) {
    const missing = [...pattern.$has];
    for (const item of Array.isArray(actual) ? actual : []) {
      if (missing.length > 0 && matches(missing[0], item)) missing.shift();
    }
    return unless(missing.length === 0);
  }

  const sameShape = Array.isArray(pattern)
    ? Array.isArray(actual) && actual.length === pattern.length
    : actual !== null && typeof actual === "object" && !Array.isArray(actual);
  if (!sameShape) return unless(false);
  return Object.entries(pattern)
    .map(([key, part]) => mismatch(part, actual[key], sessions, path ? `${path}.${key}` : key))
    .find(Boolean);
}
