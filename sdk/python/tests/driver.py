"""Performs a plan of the conformance suite with the public API: driver.py [--async] PLAN.json

conformance/README.md defines the steps. They are written once, as coroutines. Under `Blocking` nothing in them ever
suspends, so they run with no event loop.
"""

import asyncio
import inspect
import json
import os
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import minime


class Blocking:
    Agent = minime.Agent

    def run(self, coroutine):
        try:
            coroutine.send(None)
        except StopIteration as stop:
            return stop.value
        raise AssertionError("the blocking API suspended")

    def callback(self, function):
        return lambda *args, **kwargs: self.run(function(*args, **kwargs))

    def parallel(self, branches):
        with ThreadPoolExecutor(len(branches)) as threads:
            list(threads.map(self.run, branches))

    def blocking(self, function):
        return function()

    def until_cancelled(self):
        minime.current_context().cancelled.wait()

    async def finish(self, coroutine):
        await coroutine

    async def read(self, turn, should_leave):
        for event in turn:
            if await should_leave(event):
                return True
        return False


class Async:
    Agent = minime.AsyncAgent
    run = staticmethod(asyncio.run)
    blocking = staticmethod(asyncio.to_thread)

    def callback(self, function):
        return function

    async def parallel(self, branches):
        await asyncio.gather(*branches)

    async def until_cancelled(self):
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            return

    async def finish(self, coroutine):
        """A callback's steps go on when its task is cancelled, and the cancel takes effect after them."""
        steps = asyncio.ensure_future(coroutine)
        try:
            await asyncio.shield(steps)
        except asyncio.CancelledError:
            await steps
            asyncio.current_task().cancel()

    async def read(self, turn, should_leave):
        async for event in turn:
            if await should_leave(event):
                return True
        return False


async def done(value):
    return await value if inspect.isawaitable(value) else value


def pick(step, *keys):
    return {key: step[key] for key in keys if key in step}


def describe_usage(usage):
    return usage and {
        "inputTokens": usage.input_tokens,
        "outputTokens": usage.output_tokens,
        "totalTokens": usage.total_tokens,
    }


def describe_reply(reply):
    usage = describe_usage(reply.usage)
    calls = [asdict(call) for call in reply.tool_calls]
    refused = [call.name for call in reply.refused]
    return vars(reply) | {"stopReason": reply.stop_reason, "toolCalls": calls, "refused": refused, "usage": usage}


def describe_event(event):
    fields = vars(event) | (vars(event.call) if hasattr(event, "call") else {})
    return pick(fields, "type", "text", "kind", "name", "status")


def describe_error(error):
    if not isinstance(error, minime.MiniMeError):
        return {"bug": traceback.format_exc()}
    details = pick(vars(error), "status", "stderr") | {"cause": vars(error).get("reason")}
    return {"kind": error.kind, "message": str(error), "usage": describe_usage(error.usage), **details}


class Driver:
    def __init__(self, mode):
        self.mode = mode
        self.agent = self.latest_turn = None
        self.sessions = {}
        self.printing = threading.Lock()

    def print(self, node, seen):
        line = json.dumps({"id": node["id"], **(seen or {})}, default=repr)
        with self.printing:
            print(line, flush=True)

    async def perform(self, steps):
        for step in steps or []:
            try:
                self.print(step, await getattr(self, f"do_{step['do']}")(step))
            except Exception as error:
                self.print(step, {"error": describe_error(error)})

    async def act(self, callback, **seen):
        self.print(callback, seen)
        await self.mode.finish(self.perform(callback.get("steps")))
        if "onCancel" in callback:
            await done(self.mode.until_cancelled())
            await self.perform(callback["onCancel"])
        if "throw" in callback:
            raise RuntimeError(callback["throw"])
        return callback.get("answer")

    def permission(self, callback):
        async def handler(call):
            answer = await self.act(callback, name=call.name, arguments=call.arguments, sessionId=call.session_id)
            return minime.Refusal(**answer) if isinstance(answer, dict) else answer

        return self.mode.callback(handler)

    def function(self, callback):
        async def run(**arguments):
            context = minime.current_context()
            return await self.act(callback, arguments=arguments, sessionId=context.session_id, callId=context.call_id)

        return minime.tool(self.mode.callback(run), **pick(callback, "name", "description", "parameters", "confirm"))

    def hook(self, callback):
        run = self.mode.callback(lambda event: self.act(callback, input=event))
        return {"run": run, **pick(callback, "match", "timeout")}

    def options(self, step):
        options = step.get("definition", {}) | pick(step, "cwd", "system")
        if "permission" in step:
            options["on_permission"] = self.permission(step["permission"])
        for callback in step.get("functions", []):
            owner = options["agents"][callback["agent"]] if "agent" in callback else options
            owner.setdefault("tools", []).append(self.function(callback))
        for callback in step.get("hooks", []):
            options.setdefault("hooks", {}).setdefault(callback["event"], []).append(self.hook(callback))
        return options

    def id_of(self, step):
        name = step["session"]
        return self.sessions[name].id if name in self.sessions else name

    def target(self, step):
        return self.sessions[step["session"]] if "session" in step else self.agent

    def prompt(self, method, step):
        parts = [step["prompt"], *map(minime.image, step.get("images", [])), *map(minime.file, step.get("files", []))]
        return method(parts, **pick(step, "output", "timeout", "traceparent"))

    async def do_start(self, step):
        if "command" in step:
            agent = self.mode.Agent.spawn(step["command"], **self.options(step))
        elif "url" in step:
            agent = self.mode.Agent.connect(step["url"], token=step["token"], **self.options(step))
        else:
            agent = self.mode.Agent(step.get("file"), mm=step.get("mm"), **self.options(step))
        self.agent = await done(agent)

    async def do_open(self, step):
        ids = [] if step["how"] == "new" else [self.id_of(step)]
        session = await done(getattr(self.agent, f"{step['how']}_session")(*ids, **self.options(step)))
        self.sessions[step["session"]] = session
        return {"sessionId": session.id, "history": [asdict(message) for message in session.history]}

    async def do_run(self, step):
        return {"reply": describe_reply(await done(self.prompt(self.target(step).run, step)))}

    async def do_stream(self, step):
        turn = self.latest_turn = self.prompt(self.target(step).stream, step)
        events = [] if step.get("record") else None
        awaited = step.get("on")
        if awaited == "start":
            await self.perform(step.get("steps"))

        async def should_leave(event):
            nonlocal awaited
            if events is not None:
                events.append(describe_event(event))
            if event.type != awaited:
                return False
            awaited = None
            await self.perform(step.get("steps"))
            return step.get("leave")

        if await self.mode.read(turn, should_leave):
            return {"events": events}
        return {"events": events, "reply": describe_reply(await done(turn.result()))}

    async def do_cancel(self, step):
        self.latest_turn.cancel()

    async def do_steer(self, step):
        return {"injected": await done(self.target(step).steer(step["prompt"]))}

    async def do_list(self, step):
        return {"sessions": [session.id for session in await done(self.agent.list_sessions())]}

    async def do_delete(self, step):
        await done(self.agent.delete_session(self.id_of(step)))

    async def do_close(self, step):
        await done(self.target(step).close())

    async def do_parallel(self, step):
        await done(self.mode.parallel([self.perform(branch) for branch in step["branches"]]))

    async def do_sh(self, step):
        def sh():
            return subprocess.call(["sh", "-c", step["command"]], stdout=subprocess.DEVNULL)

        return {"status": await done(self.mode.blocking(sh))}

    async def do_exit(self, step):
        os._exit(0)


if __name__ == "__main__":
    mode = Async() if "--async" in sys.argv else Blocking()
    mode.run(Driver(mode).perform(json.loads(Path(sys.argv[-1]).read_bytes())))
