"""Python's types as schemas: mm validates each value against the schema, and the client builds the type."""

from __future__ import annotations

import datetime as dt
import enum
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field, make_dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NewType, TypedDict, get_args, get_origin, get_type_hints
from uuid import UUID

import pydantic
import pytest
from typing_extensions import NotRequired, TypeAliasType

import minime
from minime import Agent, OutputError


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Line:
    price: float
    colour: Colour | None = None


@dataclass
class Invoice:
    lines: list[Line]
    notes: list[str] = field(default_factory=list)


@dataclass
class Tree:
    children: list[Tree]


class Address(TypedDict):
    city: str
    since: NotRequired[dt.date]


class Item(pydantic.BaseModel, strict=True):
    count: int = pydantic.Field(ge=1, alias="qty")
    day: dt.date | None = None


class Cart(pydantic.BaseModel):
    items: list[Item]


class Thread(pydantic.BaseModel):
    replies: list[Thread]


@dataclass
class Even:
    number: int

    def __post_init__(self):
        if self.number % 2:
            raise ValueError("it is odd")


# Not a class statement, since Python 3.10 cannot resolve an InitVar that is written as a string.
Login = make_dataclass(
    "Login",
    [("password", InitVar[str]), ("length", int, field(init=False))],
    namespace={"__post_init__": lambda self, password: setattr(self, "length", len(password))},
)


class Measure(pydantic.BaseModel):
    count: int = 0
    size: float = 0


LARGE = 2**53 + 1
ID = "12345678-1234-5678-1234-567812345678"
CART = Cart(items=[Item(qty=2, day=dt.date(2026, 1, 2))])
CART_JSON = {"items": [{"qty": 2, "day": "2026-01-02"}]}

# A hint; JSON that its schema must refuse; JSON that fits; the value that this becomes.
CASES = [
    (int, True, 2.0, 2),
    (float, "2", 2, 2.0),
    (int, "x", LARGE, LARGE),
    (float | int, "x", LARGE, LARGE),
    (float, "x", 10**16, 1e16),
    (Measure, {"count": "x"}, {"count": LARGE, "size": 10**16}, Measure(count=LARGE, size=1e16)),
    (int | None, "x", None, None),
    (bool | int, "x", 1, 1),
    (Literal["a", 1], "b", 1, 1),
    (NewType("Name", str), 1, "a", "a"),
    (TypeAliasType("Numbers", list[int]), ["a"], [1], [1]),
    (set[int], ["a"], [1], {1}),
    (tuple[int, str], [1], [1, "a"], (1, "a")),
    (tuple[int, ...], ["a"], [1, 2], (1, 2)),
    (Sequence[Colour], ["blue"], ["red"], [Colour.RED]),
    (dict[Colour, int], {"blue": 1}, {"red": 1}, {Colour.RED: 1}),
    (dt.datetime, 1, "2026-01-02T03:04:05Z", dt.datetime(2026, 1, 2, 3, 4, 5, tzinfo=dt.timezone.utc)),
    (dt.datetime, "soon", "2026-01-02t03:04:05.5z", dt.datetime(2026, 1, 2, 3, 4, 5, 500_000, dt.timezone.utc)),
    (dt.time, "25:00", "14:30", dt.time(14, 30)),
    (dt.time, "noon", "14:30:00.123456789Z", dt.time(14, 30, 0, 123_456, dt.timezone.utc)),
    (Login, {}, {"password": "abc"}, Login("abc")),
    (UUID, 1, ID, UUID(ID)),
    (Decimal, "a lot", "0.10", Decimal("0.10")),
    (Path, 1, "a/b", Path("a/b")),
    (Invoice, {"lines": [{}]}, {"lines": [{"price": 1, "colour": "red"}]}, Invoice([Line(1.0, Colour.RED)])),
    (Line | Tree, {"price": 1, "children": []}, {"children": []}, Tree([])),
    (Tree, {"children": [{"children": 1}]}, {"children": [{"children": []}]}, Tree([Tree([])])),
    (list[Tree], [{"children": [1]}], [{"children": [{"children": []}]}], [Tree([Tree([])])]),
    (Address, {"since": "2026-01-02"}, {"city": "Oslo"}, {"city": "Oslo"}),
    (Address, {}, {"city": "Oslo", "since": "2026-01-02"}, {"city": "Oslo", "since": dt.date(2026, 1, 2)}),
    (Cart, {"items": [{"qty": 0}]}, CART_JSON, CART),
    (list[Cart], [{"items": [{}]}], [CART_JSON], [CART]),
    (Thread, {"replies": [1]}, {"replies": [{"replies": []}]}, Thread(replies=[Thread(replies=[])])),
    (Annotated[int, pydantic.Field(ge=5)], 4, 5, 5),
]
each_case = pytest.mark.parametrize(("hint", "wrong", "right", "expected"), CASES, ids=[str(case[0]) for case in CASES])


@each_case
def test_a_typed_answer(hint, wrong, right, expected, script):
    is_object = isinstance(right, dict) and hint != Line | Tree
    script(*[("final_answer", answer if is_object else {"value": answer}) for answer in (wrong, right)])
    with Agent() as agent:
        assert repr(agent.run("Go", output=hint).output) == repr(expected)


@each_case
def test_an_argument_and_a_result(hint, wrong, right, expected, script):
    script(("same", {"value": wrong}), ("same", {"value": right}), {"text": "Done"})
    seen = []

    def same(value):
        seen.append(value)
        return value

    same.__annotations__ = {"value": hint}
    with Agent(tools=[same]) as agent:
        refused, ran = agent.run("Go").tool_calls
    assert "ValueError" not in refused.output, "the schema should have refused it"
    assert (refused.status, ran.status, repr(seen)) == ("failed", "completed", repr([expected]))


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (float, f"{LARGE}"),
        (int, f"{LARGE}e0"),
        (Measure, f'{{"count": {LARGE}, "size": {LARGE}}}'),
        (Measure, f'{{"count": {LARGE}e0}}'),
    ],
)
def test_an_integer_is_never_rounded_to_fit_its_type(hint, given, script):
    script(("take", f'{{"value": {given}}}'), ("final_answer", f'{{"value": [{given}]}}'))

    def take(value):
        return "It ran."

    take.__annotations__ = {"value": hint}
    with Agent(tools=[take]) as agent, pytest.raises(OutputError, match="digits") as raised:
        agent.run("Go", output=list[hint])
    (call,) = raised.value.reply.tool_calls
    assert call.status == "failed"
    assert "digits" in call.output


def test_an_answer_that_fails_the_programs_own_check_is_an_error(script):
    script(("final_answer", {"number": 3}))
    with Agent() as agent, pytest.raises(OutputError, match="it is odd") as raised:
        list(agent.stream("Go", output=Even))
    assert raised.value.reply.stop_reason == "end_turn"


@pytest.mark.parametrize(
    ("hint", "message"), [(bytes, "bytes.* has no JSON Schema"), (dict[int, str], "keys"), (Line(1), "Line")]
)
def test_a_type_with_no_schema_is_refused(hint, message):
    with Agent() as agent, pytest.raises(TypeError, match=message):
        agent.run("Go", output=hint)


def shape_of_hint(hint, within=()):
    """Reduce a hint to the set of JSON shapes that it allows."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    scalars = {str: "string", os.PathLike: "string", int: "integer", float: "number", bool: "boolean", Any: "any"}
    if origin in scalars:
        return {scalars[origin]}
    if origin is Literal:
        return {("enum", *sorted(arguments))}
    if origin in (Sequence, Mapping):
        return {(origin.__name__, frozenset(shape_of_hint(arguments[-1], within)))}
    if hint in within:
        return {"agent"}
    if hasattr(hint, "__required_keys__"):
        hints = get_type_hints(hint).items()
        return {
            frozenset(
                (key, key in hint.__required_keys__, frozenset(shape_of_hint(value, (*within, hint))))
                for key, value in hints
            )
        }
    if origin.__name__ == "Callable":
        return set()
    return set().union(*(shape_of_hint(member, within) for member in arguments))


def shape_of_schema(schema, root):
    """Reduce a schema likewise, without null and the keys that the client fills in for a function."""
    if schema is True:
        return {"any"}
    if reference := schema.get("$ref"):
        return {"agent"} if reference == "#" else shape_of_schema(root["$defs"][reference.split("/")[-1]], root)
    if "anyOf" in schema:
        return set().union(*(shape_of_schema(member, root) for member in schema["anyOf"]))
    if "enum" in schema:
        return {("enum", *sorted(schema["enum"]))}
    if "properties" in schema:
        keys = schema["properties"].keys() - {"function", "confirm"}
        shapes = {key: frozenset(shape_of_schema(schema["properties"][key], root)) for key in keys}
        return {frozenset((key, key in schema.get("required", ()), shape) for key, shape in shapes.items())}
    for keyword, container in [("items", "Sequence"), ("additionalProperties", "Mapping")]:
        if keyword in schema:
            return {(container, frozenset(shape_of_schema(schema[keyword], root)))}
    return {*([schema["type"]] if isinstance(schema["type"], str) else schema["type"])} - {"null"}


def test_the_definition_has_not_drifted_from_the_runtimes_schema():
    schema = json.loads(subprocess.check_output([os.environ["MM_BIN"], "-schema"]))
    (ours,), (theirs,) = shape_of_hint(minime.Definition), shape_of_schema(schema, schema)
    assert ours == theirs, "bring src/minime/_definition.py in line with mm -schema"
