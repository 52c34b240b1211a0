"""The client inside Python programs: threads, event loops, signals, forks and the collector."""

import asyncio
import contextvars
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from minime import Agent, AsyncAgent, ClosedError, ConfigError, MiniMeError, ModelError, StartError, current_context

ENDLESS = {"when": "Count", "text": ["one", {"pause": 600}]}
AGAIN = {"when": "Again", "text": "Still here"}
ECHO = {"echo": "input"}
PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_import_leaves_out_what_is_slow(python):
    loaded = python("-c", "import sys; from minime import *; print(*sys.modules)").split()
    assert "minime" in loaded
    assert not {"asyncio", "concurrent", "json", "logging", "pydantic", "ssl", "subprocess", "websockets"} & {*loaded}


def test_threads_share_an_agent_that_a_finished_thread_started(script):
    script(("meet", {}), {"echo": "conversation"})
    everyone = threading.Barrier(8, timeout=PATIENCE)

    def meet():
        everyone.wait()

    with ThreadPoolExecutor(1) as starter:
        agent = starter.submit(Agent, tools=[meet]).result()
    prompts = [f"Prompt {number}" for number in range(8)]
    with agent, ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(agent.run, prompts))
    assert [reply.text for reply in replies] == prompts
    assert {reply.tool_calls[0].status for reply in replies} == {"completed"}


def test_the_blocking_agent_runs_async_tools_inside_a_running_loop(script):
    script(("nap", {}), ECHO)
    loops = set()

    async def nap():
        loops.add(asyncio.get_running_loop())
        return await asyncio.sleep(0, "rested")

    async def notebook_cell():
        with Agent(tools=[nap]) as agent:
            return agent.run("Go").text, list(agent.stream("Go"))[-1].text

    assert asyncio.run(notebook_cell()) == ("rested", "rested")
    assert len(loops) == 1, "a connection pool that a tool keeps must stay on one loop"


def test_an_async_tool_can_call_the_blocking_agent(script):
    script({"when": "Outer", "calls": [{"name": "outer", "arguments": {}}]}, ("inner", {}), ECHO)

    async def inner():
        return "deep"

    async def outer():
        return agent.run("Inner").text

    with Agent(tools=[outer, inner]) as agent:
        assert agent.run("Outer").tool_calls[0].output == "deep"


def test_callbacks_get_the_loop_and_variables_of_each_request(script):
    script(("in_task", {}), ("in_thread", {}), {"text": "Done"})
    request = contextvars.ContextVar("request")

    async def in_task():
        name, loop = request.get()
        return name if loop is asyncio.get_running_loop() else "another loop"

    def in_thread():
        return request.get()[0] if threading.current_thread() is not threading.main_thread() else "blocked the loop"

    async def handle(name):
        request.set((name, asyncio.get_running_loop()))
        return [call.output for call in (await agent.run("Go")).tool_calls]

    async def serve(*names):
        return await asyncio.gather(*map(handle, names))

    agent = AsyncAgent(tools=[in_task, in_thread])  # At import time, with no loop.
    assert asyncio.run(serve("a", "b")) == [["a", "a"], ["b", "b"]]
    assert asyncio.run(serve("c")) == [["c", "c"]]
    asyncio.run(agent.close())


def test_cancelling_a_task_cancels_its_turn_and_its_tool(script):
    script(("wait", {}), AGAIN)

    async def main():
        begun, stopped = asyncio.Event(), asyncio.Event()

        async def wait():
            begun.set()
            try:
                await asyncio.Future()
            finally:
                stopped.set()

        async with AsyncAgent(tools=[wait]) as agent, await agent.new_session() as session:
            task = asyncio.create_task(session.run("Go"))
            await begun.wait()
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await stopped.wait()
            assert (await session.run("Again")).text == "Still here"

    asyncio.run(main())


def test_a_failed_start_is_raised_by_whatever_waits_first():
    async def main():
        with pytest.raises(ConfigError, match="sytem"):
            await AsyncAgent(sytem="Be brief.").run("Hi")
        with pytest.raises(StartError, match="no-such-mm"):
            await AsyncAgent(mm="no-such-mm")

    asyncio.run(main())


def test_an_agent_can_be_closed_before_it_has_started():
    async def main():
        agent = AsyncAgent()
        await agent.close()
        with pytest.raises(ClosedError):
            await agent.run("Hi")

    asyncio.run(main())


def test_giving_up_on_a_start_ends_the_process():
    async def main():
        mute = AsyncAgent.spawn(["sh", "-c", "touch begun; cat > /dev/null; touch ended"])
        starting = asyncio.ensure_future(mute)
        await asyncio.to_thread(until, Path("begun").exists)
        starting.cancel()
        await asyncio.to_thread(until, Path("ended").exists)

    asyncio.run(main())


INTERRUPTED = """
import asyncio, threading, minime

def wait():
    print("waiting", flush=True)
    minime.current_context().cancelled.wait()
    stopped.set()

async def run_async():
    global agent, session
    agent = minime.AsyncAgent(tools=[wait])
    session = await agent.new_session()
    await session.run("Go")

stopped = threading.Event()
try:
    {}
except KeyboardInterrupt:
    stopped.wait()
    reply = session.run("Again")
    print((asyncio.run(reply) if asyncio.iscoroutine(reply) else reply).text)
"""


@pytest.mark.parametrize(
    "waiting",
    [
        "(session := minime.Agent(tools=[wait]).new_session()).run('Go')",
        "list((session := minime.Agent(tools=[wait]).new_session()).stream('Go'))",
        "for event in (session := minime.Agent(tools=[wait]).new_session()).stream('Go'): stopped.wait()",
        "asyncio.run(run_async())",
    ],
    ids=["run", "stream", "loop body", "asyncio"],
)
def test_ctrl_c_cancels_the_turn_and_spares_the_agent(waiting, script):
    script(("wait", {}), AGAIN)
    # A test run in the background inherits an ignored SIGINT.
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + INTERRUPTED.format(waiting)
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, start_new_session=True) as host:
        try:
            assert host.stdout.readline() == b"waiting\n"
            os.killpg(host.pid, signal.SIGINT)  # As a terminal does, to the whole group.
            assert host.communicate(timeout=PATIENCE)[0] == b"Still here\n"
        finally:
            host.kill()


def test_a_session_cancel_ends_queued_turns_too(script):
    script(ENDLESS)
    with Agent() as agent, agent.new_session() as session:
        turns = [session.stream("Count") for _ in range(3)]
        session.cancel()
        assert [turn.result().stop_reason for turn in turns] == ["cancelled"] * 3


def test_closing_the_agent_cancels_runs_that_have_only_just_begun(script):
    script(ENDLESS)
    with Agent() as agent:
        turns = [agent.stream("Count") for _ in range(8)]
    assert [turn.result().stop_reason for turn in turns] == ["cancelled"] * 8
    with pytest.raises(ClosedError):
        agent.run("Count")


def test_of_two_resumes_at_once_one_gets_the_session():
    async def main():
        async with AsyncAgent() as agent:
            async with await agent.new_session() as saved:
                await saved.run("Hi")
            resumes = agent.resume_session(saved.id), agent.load_session(saved.id)
            first, second = await asyncio.gather(*resumes, return_exceptions=True)
            assert (type(second), second.kind) == (MiniMeError, "busy")
            assert (await first.run("Again")).text == "Again"

    asyncio.run(main())


def test_a_queued_turn_is_cancelled_alone(script):
    script(("wait", {}), {"text": "First"}, {"echo": "conversation"})
    release = threading.Event()

    def wait():
        release.wait()

    with Agent(tools=[wait]) as agent, agent.new_session() as session:
        first, second, third = map(session.stream, "abc")
        with second:
            pass
        assert second.result().stop_reason == "cancelled"
        release.set()
        assert (first.result().text, third.result().text) == ("First", "a\nc")


def test_a_waiting_handler_hears_of_a_cancel(script):
    script(("list_files", {}))
    asked, heard = threading.Event(), threading.Event()

    def on_permission(call):
        asked.set()
        current_context().cancelled.wait()
        heard.set()

    with Agent(tools=["list_files"], on_permission=on_permission) as agent:
        turn = agent.stream("Go")
        assert asked.wait(PATIENCE)
        turn.cancel()
        assert heard.wait(PATIENCE)


def test_a_stream_that_fell_behind_goes_on_to_the_end(script):
    script({"text": [{"text": "x" * 10_000, "times": 500}]})
    with Agent() as agent:
        turn = agent.stream("Flood")
        until(lambda: turn._turn._backlog.is_behind)
        assert sum(len(event.text) for event in turn) == 5_000_000

        unread = agent.stream("Flood")
        until(lambda: unread._turn._backlog.is_behind)
        assert len(unread.result().text) == 5_000_000


def test_an_agent_lives_as_long_as_something_refers_to_it():
    session = Agent.spawn(["sh", "-c", '"$MM_BIN" -acp; touch ended']).new_session()
    gc.collect()
    assert session.run("Hi").text == "Hi"
    del session
    gc.collect()
    until(Path("ended").exists)


def test_a_program_can_end_in_mid_turn_without_closing(script, python):
    script(ENDLESS)
    assert python("-c", "import minime; print(next(iter(minime.Agent().stream('Count'))).text)") == "one\n"


FORKING = """
import asyncio, os, sys, warnings, minime, uvloop
warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads, and of policies.
if "uvloop" in sys.argv:
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
agent = minime.Agent.spawn(["sh", "-c", '"$MM_BIN" -acp && touch saw-the-end'])
parent_is_done, tell_child = os.pipe()
if os.fork() == 0:
    os.close(tell_child)
    os.read(parent_is_done, 1)
    try:
        agent.run("Inherited")
    except minime.ClosedError as error:
        with minime.Agent() as own:
            print(error, own.run("Child").text, flush=True)
    os._exit(0)
print(agent.run("Parent").text, flush=True)
agent.close()
os.close(tell_child)
os.wait()
"""


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_forked_child_needs_an_agent_of_its_own(loop, python):
    parent, child = python("-c", FORKING, loop).splitlines()
    assert parent == "Parent"
    assert child.endswith("after the fork Child")
    assert Path("saw-the-end").exists(), "the child held the agent's input open"


def test_errors_and_replies_can_cross_processes(script):
    script({"when": "Fail", "error": {"kind": "rate_limit", "status": 429, "message": "Slow down."}}, ECHO)
    with Agent() as agent:
        reply = agent.run("Hi")
        with pytest.raises(ModelError) as raised:
            agent.run("Fail")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), error.reason, error.status, str(error)) == (ModelError, "rate_limit", 429, str(raised.value))
    assert pickle.loads(pickle.dumps(reply)) == reply


def test_the_packaged_mm_comes_after_mm_bin_and_before_path(tmp_path, monkeypatch, python):
    venv.create("env", symlinks=True)
    for name, folder in [("packaged", "env/bin"), ("path", "on-path"), ("variable", "named")]:
        mm = tmp_path / folder / "mm"
        mm.parent.mkdir(exist_ok=True)
        mm.write_text(f'#!/bin/sh\nprintf {name} > chosen\nexec "{os.environ["MM_BIN"]}" "$@"\n')
        mm.chmod(0o755)

    def chosen():
        python("-c", "import minime; minime.Agent().close()", executable="env/bin/python")
        return Path("chosen").read_text()

    monkeypatch.setenv("PATH", str(tmp_path / "on-path"))
    monkeypatch.setenv("MM_BIN", str(tmp_path / "named/mm"))
    assert chosen() == "variable"
    monkeypatch.delenv("MM_BIN")
    assert chosen() == "packaged"
    Path("env/bin/mm").unlink()
    assert chosen() == "path"


def test_the_process_gets_its_environment_and_its_stderr_is_heard():
    heard = []
    environment = os.environ | {"GREETING": "héllo"}
    command = ["sh", "-c", 'echo "$GREETING" >&2; exec "$MM_BIN" -acp']
    Agent.spawn(command, process_env=environment, on_stderr=heard.append).close()
    assert "".join(heard).startswith("héllo\n")
