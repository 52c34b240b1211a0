// Every client completes a turn against goose, an ACP agent from another project, on a loopback test double
// for its model. `make test-live-goose` installs goose and names the clients' drivers.
import assert from "node:assert/strict";
import { test } from "node:test";
import { perform } from "../../conformance/harness/perform.js";
import { gooseEnv } from "../support/goose.js";
import { startModelServer } from "../support/model-server.js";

const { MM_TEST_GOOSE: goose, MM_TEST_DRIVERS: drivers = "" } = process.env;
const clients = [...drivers.matchAll(/(\S+) (.+?) ;;/g)];
assert.ok(goose && clients.length > 0, "run this with make test-live-goose");

const scenario = (server) => ({
  env: gooseEnv(server.origin, "test-double"),
  steps: [
    { do: "start", command: [goose, "acp"], file: null },
    {
      do: "stream",
      prompt: "Greet the client",
      expect: { streamed: "Hello from goose", reply: { text: "Hello from goose", stopReason: "end_turn" } },
    },
    { do: "run", prompt: "Count", output: { type: "integer" }, expect: { error: { kind: "unsupported" } } },
  ],
});

for (const [, client, command] of clients) {
  test(`${client} completes a turn against goose`, async (t) => {
    const server = await startModelServer(t, () => ({ text: ["Hello ", "from goose"] }));
    const driver = ["sh", "-c", `exec ${command} "$1"`, "sh"];
    assert.deepEqual(await perform(scenario(server), { driver }), []);
    assert.match(JSON.stringify(server.requests.at(-1).body.messages), /Greet the client/);
  });
}
