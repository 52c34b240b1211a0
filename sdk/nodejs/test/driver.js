// Performs a plan of the conformance suite with the public API. conformance/README.md defines the steps.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, file, image, MiniMeError, tool } from "mini-me";

let agent;
let latestTurn;
const sessions = new Map();

const print = (line) => new Promise((done) => process.stdout.write(`${JSON.stringify(line)}\n`, done));
const idOf = (name) => sessions.get(name)?.id ?? name;
const targetOf = (step) => (step.session ? sessions.get(step.session) : agent);

async function act(callback, seen, signal) {
  await print({ id: callback.id, ...seen });
  await performAll(callback.steps);
  if (callback.onCancel) {
    if (!signal.aborted) await once(signal, "abort");
    await performAll(callback.onCancel);
  }
  if (callback.throw) throw new Error(callback.throw);
  return callback.answer;
}

function optionsOf({ definition, cwd, permission, functions = [], hooks = [] }) {
  const options = { ...definition, cwd };
  if (permission) {
    options.onPermission = (call, { sessionId }) =>
      act(permission, { name: call.name, arguments: call.arguments, sessionId });
  }
  for (const callback of functions) {
    const { name, description, parameters, confirm } = callback;
    const run = (args, { sessionId, callId, signal }) =>
      act(callback, { arguments: args, sessionId, callId }, signal);
    const owner = callback.agent ? options.agents[callback.agent] : options;
    (owner.tools ??= []).push(tool({ name, description, parameters, confirm, run }));
  }
  for (const callback of hooks) {
    const { event, match, timeout } = callback;
    ((options.hooks ??= {})[event] ??= []).push({ match, timeout, run: (input) => act(callback, { input }) });
  }
  return options;
}

async function turnArguments({ prompt, images = [], files = [], output, timeout, traceparent }) {
  const attachments = await Promise.all([...images.map(image), ...files.map(file)]);
  return [[prompt, ...attachments], { output, traceparent, timeoutMs: timeout && timeout * 1000 }];
}

const describeReply = (reply) => ({ ...reply, refused: reply.refused.map((call) => call.name) });
const describeEvent = ({ type, text, kind, call }) => ({
  type,
  text,
  kind,
  name: call?.name,
  status: call?.status,
});

const steps = {
  async start(step) {
    const options = optionsOf(step);
    if (step.command) agent = await Agent.spawn(step.command, options);
    else if (step.url) agent = await Agent.connect(step.url, { ...options, token: step.token });
    else if (step.file) agent = await Agent.start(step.file, { ...options, mm: step.mm });
    else agent = await Agent.start({ ...options, mm: step.mm });
  },

  async open(step) {
    const options = { ...optionsOf(step), system: step.system };
    const session = await {
      new: () => agent.newSession(options),
      resume: () => agent.resumeSession(idOf(step.session), options),
      load: () => agent.loadSession(idOf(step.session), options),
    }[step.how]();
    sessions.set(step.session, session);
    return { sessionId: session.id, history: session.history };
  },

  async run(step) {
    return { reply: describeReply(await targetOf(step).run(...(await turnArguments(step)))) };
  },

  async stream(step) {
    const turn = (latestTurn = targetOf(step).stream(...(await turnArguments(step))));
    const events = step.record ? [] : undefined;
    let awaited = step.on;
    if (awaited === "start") await performAll(step.steps);
    for await (const event of turn) {
      events?.push(describeEvent(event));
      if (event.type !== awaited) continue;
      awaited = undefined;
      await performAll(step.steps);
      if (step.leave) return { events };
    }
    return { events, reply: describeReply(await turn.result) };
  },

  cancel: () => latestTurn.cancel(),
  steer: async (step) => ({ injected: await targetOf(step).steer(step.prompt) }),
  list: async () => ({ sessions: (await agent.listSessions()).map((session) => session.id) }),
  delete: (step) => agent.deleteSession(idOf(step.session)),
  close: (step) => targetOf(step).close(),
  parallel: async (step) => void (await Promise.all(step.branches.map(performAll))),
  sh: async (step) => ({
    status: (await once(spawn("sh", ["-c", step.command], { stdio: "ignore" }), "exit"))[0],
  }),
  exit: () => process.exit(0),
};

async function performAll(list = []) {
  for (const step of list) {
    try {
      await print({ id: step.id, ...(await steps[step.do](step)) });
    } catch (error) {
      const { kind, message, status, stderr, usage, reason: cause } = error;
      const described =
        error instanceof MiniMeError ? { kind, message, status, stderr, usage, cause } : { bug: error.stack };
      await print({ id: step.id, error: described });
    }
  }
}

await performAll(JSON.parse(readFileSync(process.argv[2], "utf8")));
