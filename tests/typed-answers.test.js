// Typed answers, with the shapes of schema that libraries produce and the slips that models make.
import assert from "node:assert/strict";
import { test } from "node:test";
import { calling } from "./support/calls.js";
import { startModelServer } from "./support/model-server.js";
import { startMm } from "./support/peer.js";

const invoice = {
  type: "object",
  properties: { total: { type: "integer" }, due: { type: "string", format: "date" } },
  required: ["total"],
};
const optional = { anyOf: [{ $ref: "#/$defs/Invoice" }, { type: "null" }], $defs: { Invoice: invoice } };

/** The model answers with each of `tries` in turn. */
async function answer(t, output, ...tries) {
  const server = await startModelServer(
    t,
    tries.map((given) => calling(["final_answer", given])),
  );
  const mm = await startMm(t, { agent: { model: server.model } });
  let raw = "";
  mm.child.stdout.on("data", (bytes) => (raw += bytes));
  const turn = await mm.prompt("Go", { _meta: { mm: { output } } });
  return { output: turn._meta.mm.output, raw, heard: server.requests.at(-1).body.messages.at(-1).content };
}

test("an answer without its wrapper is not read as null, and null is an answer", async (t) => {
  assert.deepEqual((await answer(t, optional, { total: 5 })).output, { total: 5 });
  assert.equal((await answer(t, optional, { value: null })).output, null);
});

test("the model hears which value to mend, inside a union and for a format too", async (t) => {
  const { output, heard } = await answer(
    t,
    optional,
    { value: { total: 1, due: "Tuesday" } },
    { value: { total: 1 } },
  );
  assert.match(heard, /\/due: "Tuesday" is not a "date"/);
  assert.deepEqual(output, { total: 1 });
});

test("a whole number is sent as an integer", async (t) => {
  assert.match((await answer(t, invoice, '{"total": 3.0}')).raw, /"output":\{"total":3\}/);
});

test("an answer in text is not rounded", async (t) => {
  const server = await startModelServer(t, ['{"total": 18446744073709551617}', '{"total": 1}']);
  const mm = await startMm(t, { agent: { model: server.model } });
  assert.deepEqual((await mm.prompt("Go", { _meta: { mm: { output: invoice } } }))._meta.mm.output, {
    total: 1,
  });
  assert.match(server.requests[1].body.messages.at(-1).content, /limit of 64 bits/);
});

test("an answer can be a mapping with no named keys", async (t) => {
  const counts = { type: "object", additionalProperties: { type: "integer" } };
  assert.deepEqual((await answer(t, counts, { a: "1" }, { a: 1 })).output, { a: 1 });
});
