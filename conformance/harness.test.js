// A suite that cannot fail proves nothing: these drivers are wrong, each in one way.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "../tests/support/scratch.js";
import { mismatch } from "./harness/match.js";
import { perform } from "./harness/perform.js";

const scenario = {
  script: [{ text: "Hello" }],
  steps: [{ do: "start" }, { do: "run", prompt: "Hi", expect: { reply: { text: "Hello" } } }],
};
const RIGHT = `echo '{"id": 1}'; echo '{"id": 2, "reply": {"text": "Hello"}}'; echo '{"id": 3}'`;
const faultsOf = async (script) =>
  (await perform(scenario, { driver: ["sh", "-c", script], grace: 1000 })).join("\n");

const wrongDrivers = {
  "a wrong value": [RIGHT.replace("Hello", "Bye"), /#2 run: reply.text is "Bye"/],
  "an unexpected error": [RIGHT.replace(`"id": 3`, `"id": 3, "error": {}`), /#3 close: error is/],
  "a step left out": [RIGHT.replace(`echo '{"id": 1}'`, ":"), /#1 start: it never ended/],
  "a failing exit": [`${RIGHT}; exit 1`, /ended with 1/],
  "a process left behind": [`${RIGHT}; sleep 600 >/dev/null 2>&1 &`, /left behind: sleep 600/],
  "a wrong frame": [
    `${RIGHT}; echo '{"jsonrpc": "2.0", "id": 1, "method": "session/new", "params": {}}' | mm -acp >/dev/null`,
    /client sent a wrong frame.*cwd/,
  ],
};

test("the harness", { concurrency: true }, async (t) => {
  await Promise.all([
    t.test("passes the right lines", async () => assert.equal(await faultsOf(RIGHT), "")),
    ...Object.entries(wrongDrivers).map(([name, [script, expected]]) =>
      t.test(`fails ${name}`, async () => assert.match(await faultsOf(script), expected)),
    ),
  ]);
});

test("a wrong frame fails over WebSocket too", async () => {
  const driver = `
    const [{ url, token }] = require(process.argv[1]);
    const socket = new (require(${JSON.stringify(join(ROOT, "node_modules/ws"))}))(url, ["acp", "bearer." + token]);
    socket.on("open", () => socket.send('{"jsonrpc": "2.0", "id": 1, "method": "session/new", "params": {}}'));
    socket.on("message", () => socket.close());`;
  const faults = await perform(scenario, {
    driver: [process.execPath, "-e", driver],
    transport: "websocket",
  });
  assert.match(faults.join("\n"), /client sent a wrong frame.*cwd/);
});

test("each pattern accepts and rejects", () => {
  const cases = [
    [{ a: 1 }, { a: 1, b: 2 }, { b: 2 }],
    [{ a: null }, {}, { a: false }],
    [[], [], [1]],
    [[{}], [{ a: 1 }], [[]]],
    [{ $has: [1, 3] }, [1, 2, 3], [3, 2, 1]],
    [{ $match: "a.b" }, "a\nb", undefined],
    [{ $oneOf: [1, 2] }, 2, 3],
    [{ $not: 1 }, 2, 1],
    [{ $session: "a" }, "id-a", "id-b"],
  ];
  for (const [pattern, right, wrong] of cases) {
    assert.equal(mismatch(pattern, right, { a: "id-a" }), undefined);
    assert.match(mismatch(pattern, wrong, { a: "id-a" }), /expected/);
  }
});
