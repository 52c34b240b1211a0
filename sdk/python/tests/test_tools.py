"""Functions as tools, and other things that a program hands to the client."""

import asyncio
import datetime as dt
import functools
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import pydantic
import pytest

import minime
from minime import Agent, ConfigError, MiniMeError, tool
from minime._core.definition import encode_definition

GOOGLE = """Find a book.

    Args:
        title (str): Its title,
            or part of it.
        limit: How many.
    """
SPHINX = """Find a book.

    :param str title: Its title,
        or part of it.
    :param limit: How many.
    :type limit: int
    """
NUMPY = """Find a book.

    Parameters
    ----------
    title : str
        Its title,
        or part of it.
    limit
        How many.
    """


@pytest.mark.parametrize("docstring", [GOOGLE, SPHINX, NUMPY], ids=["google", "sphinx", "numpy"])
def test_what_the_model_reads(docstring):
    def find(title: "str", *, limit: int = 5, new: Annotated[bool, "Only new ones."] = False) -> "Unknown": ...  # noqa: F821

    find.__doc__ = docstring
    assert encode_definition({"tools": [tool(confirm=False)(find)]}, {})["tools"] == [
        {
            "name": "find",
            "description": "Find a book.",
            "parameters": {
                "type": "object",
                "properties": {
                    "title": {"type": "string", "description": "Its title, or part of it."},
                    "limit": {"type": "integer", "description": "How many.", "default": 5},
                    "new": {"type": "boolean", "description": "Only new ones.", "default": False},
                },
                "required": ["title"],
                "additionalProperties": False,
            },
            "function": "f1",
            "confirm": False,
        }
    ]


@dataclass
class Shop:
    name: str

    @tool
    def stock(self, item: str) -> str:
        return f"{self.name} has {item}"

    async def hours(self) -> str:
        return await asyncio.sleep(0, f"{self.name} is open")


@tool(name="orders", confirm=False)
def orders_of(customer: str, limit: int = 1) -> str:
    return f"{limit} of {customer}"


def test_methods_are_tools_and_tools_stay_callable(script):
    script(("stock", {"item": "tea"}), ("hours", {}), {"text": "Done"})
    shop = Shop("Corner")
    with Agent(tools=[shop.stock, shop.hours]) as agent:
        assert [call.output for call in agent.run("Go").tool_calls] == ["Corner has tea", "Corner is open"]
    assert (shop.stock("jam"), orders_of("me")) == ("Corner has jam", "1 of me")


MINE = functools.partial(orders_of, customer="me")


@pytest.mark.parametrize(
    "mine",
    [MINE, functools.partial(tool(MINE)), tool(MINE, parameters={"type": "object"})],
    ids=["outermost", "wrapped", "with a loose schema"],
)
def test_the_model_cannot_change_what_a_partial_has_bound(mine, script):
    script(("orders", {"customer": "other"}), ("orders", {"limit": 2}), {"text": "Done"})
    with Agent(tools=[mine], on_permission=lambda call: False) as agent:
        other, own = agent.run("Go").tool_calls
    assert (other.status, own.output) == ("failed", "2 of me")


async def cancels_itself():
    raise asyncio.CancelledError


async def exits():
    sys.exit(3)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: {}["id"], "KeyError: 'id'"),
        (lambda: sys.exit(3), "SystemExit: 3"),
        (lambda: next(iter([])), "StopIteration"),
        (exits, "SystemExit: 3"),
        (cancels_itself, "CancelledError"),
        (lambda: b"bytes", "bytes has no JSON form"),
        (lambda: float("nan"), "not JSON compliant"),
        (lambda: "x" * 2**26, "64 MiB"),
    ],
)
def test_any_failure_of_a_tool_goes_to_the_model(function, message, script):
    script(("fail", {}), {"echo": "input"})
    with Agent(tools=[tool(function, name="fail")]) as agent:
        reply = agent.run("Go")
    assert reply.tool_calls[0].status == "failed"
    assert message in reply.text


@pytest.mark.skipif(sys.version_info < (3, 11), reason="TaskGroup came with Python 3.11")
def test_the_model_reads_why_a_task_group_failed(script):
    script(("gather", {}), {"echo": "input"})

    async def fetch():
        raise TimeoutError("the warehouse is silent")

    async def gather():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(fetch())

    with Agent(tools=[gather]) as agent:
        assert agent.run("Go").text == "TimeoutError: the warehouse is silent"


class Row(NamedTuple):
    city: str


def test_a_result_keeps_its_digits_and_its_names(script):
    script(("get", {}), {"echo": "input"})
    with Agent(tools=[tool(lambda: [2**53 + 1, 10**25 + 1, Row("Oslo")], name="get")]) as agent:
        assert agent.run("Go").text == '[9007199254740993,"10000000000000000000000001",{"city":"Oslo"}]'


def test_a_hook_can_halt_the_turn(script):
    script(("list_files", {}))
    hooks = {"pre_tool_use": [lambda event: {"continue": False, "stopReason": "Over budget"}]}
    with Agent(tools=["list_files"], hooks=hooks) as agent:
        reply = agent.run("Go")
    assert (reply.stop_reason, reply.reason) == ("refusal", "Over budget")


def test_a_traceparent_travels_under_the_key_that_acp_reserves_for_it():
    traceparent = f"00-{'1' * 32}-{'2' * 16}-01"
    with Agent.spawn(["sh", "-c", 'tee sent | "$MM_BIN" -acp']) as agent:
        agent.run("Hi", traceparent=traceparent)
    assert f'"_meta":{{"traceparent":"{traceparent}"}}' in Path("sent").read_text()


def test_a_result_becomes_json(script):
    script(("get", {}), {"echo": "input"})
    result = {"shop": Shop("Corner"), "days": (dt.date(2026, 1, 2),), "squares": (n * n for n in (1, 2))}
    with Agent(tools=[tool(lambda: result, name="get")]) as agent:
        assert json.loads(agent.run("Go").text) == {
            "shop": {"name": "Corner"},
            "days": ["2026-01-02"],
            "squares": [1, 4],
        }


@pytest.mark.parametrize("answer", [1, "no", [True], None])
def test_an_answer_that_is_merely_truthy_refuses(answer, script):
    script(("list_files", {}), {"text": "Done"})
    with Agent(tools=["list_files"], on_permission=lambda call: answer) as agent:
        assert [call.status for call in agent.run("Go").refused] == ["failed"]


def test_a_missing_handler_is_warned_of_once(script, caplog):
    script(("list_files", {}), ("list_files", {"path": "."}), {"text": "Done"})
    with Agent(tools=["list_files"]) as agent:
        assert len(agent.run("Go").refused) == 2
    assert ["on_permission" in message for message in caplog.messages] == [True]


def takes_bytes(data: bytes): ...
def takes_a_field(count: int = pydantic.Field(1)): ...
def takes_any_number(*names: str): ...
def takes_unknown(thing: "Unknown"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"tools": [lambda: 1]}, TypeError, "no name"),
        ({"tools": [takes_bytes]}, TypeError, "tool takes_bytes: data: .*bytes"),
        ({"tools": [takes_a_field]}, TypeError, "count: Annotated"),
        ({"tools": [takes_any_number]}, TypeError, "cannot give names"),
        ({"tools": [takes_unknown]}, TypeError, "thing.*Unknown"),
        ({"tools": "shell"}, TypeError, "tools must be a list"),
        ({"hooks": {"stop": print}}, TypeError, "stop must be a list"),
        ({"on_permision": print}, TypeError, "on_permision"),
        ({"on_permission": True}, TypeError, "on_permission is a function"),
        ({"file": {"model": "x"}}, TypeError, "keywords"),
        ({"hooks": {"pre_tool": [print]}}, ConfigError, "pre_tool_use"),
    ],
)
def test_a_mistake_is_named(options, error, message):
    with pytest.raises(error, match=message):
        Agent(**options)


def test_paths_in_a_definition_can_be_path_objects(script):
    script({"echo": "system"})
    Path("style.md").write_text("Be brief.")
    with Agent(system_files=[Path("style.md")], cwd=Path()) as agent:
        assert "Be brief." in agent.run("Go").text


def test_bad_prompts_are_refused_and_the_agent_goes_on():
    with Agent() as agent:
        with pytest.raises(TypeError, match="not PosixPath"):
            agent.run(["Read", Path("a.txt")])
        with pytest.raises(ValueError, match="not a PNG"):
            minime.image("script.yaml")
        with pytest.raises(MiniMeError, match="64 MiB"):
            agent.run("x" * 2**26)
        assert agent.run("cut \ud83d and whole \ud83d\ude00").text == "cut \ufffd and whole \U0001f600"


def test_saved_sessions_are_listed_with_their_folder_and_time():
    Path("other").mkdir()
    with Agent() as agent, agent.new_session() as session:
        session.run("Hi")
        (saved,) = agent.list_sessions(cwd=".")
        assert agent.list_sessions(cwd="other") == []
    assert (saved.id, Path(saved.cwd)) == (session.id, Path.cwd())
    assert saved.updated_at.utcoffset() == dt.timedelta(0)
