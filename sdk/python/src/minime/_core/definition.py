"""Prepares an agent in code for the wire, where each function travels as an id. The runtime checks the rest."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, get_type_hints

from .._tool import Tool
from .callbacks import Callback
from .docstring import parse_docstring
from .schema import Codec, Field, codec_for, codec_for_fields
from .wire import Object, present, to_json


def encode_definition(definition: Mapping[str, Any], callbacks: dict[str, Callback]) -> Object:
    """Give the definition as JSON, and add its functions to `callbacks`."""
    encoded = {}
    for key, value in definition.items():
        if key == "tools":
            value = [_encode_tool(tool, callbacks) for tool in _listed(key, value)]
        elif key == "hooks" and isinstance(value, Mapping):
            value = {event: [_encode_hook(hook, callbacks) for hook in _listed(event, value[event])] for event in value}
        elif key == "agents" and isinstance(value, Mapping):
            value = {
                name: encode_definition(agent, callbacks) if isinstance(agent, Mapping) else agent
                for name, agent in value.items()
            }
        elif callable(value):
            raise TypeError(f"{key} is not an option that takes a function")
        encoded[key] = to_json(value)
    return encoded


def _listed(key: str, value: object) -> Sequence[Any]:
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise TypeError(f"{key} must be a list")
    return value


def _register(callbacks: dict[str, Callback], callback: Callback) -> str:
    function_id = f"f{len(callbacks) + 1}"
    callbacks[function_id] = callback
    return function_id


def _encode_hook(hook: Any, callbacks: dict[str, Callback]) -> object:
    keys = dict(hook) if isinstance(hook, Mapping) else {"run": hook}
    run = keys.pop("run", None)
    if not callable(run):
        return hook
    return {**keys, "function": _register(callbacks, Callback(lambda params: run(params["input"]), "output"))}


def _encode_tool(function: Any, callbacks: dict[str, Callback]) -> object:
    if not callable(function):
        return function
    layers = list(_layers(function))
    options: Object = {}
    for layer in reversed(layers):
        options |= layer.options if isinstance(layer, Tool) else {}
    written = next(layer for layer in layers if not isinstance(layer, Tool | functools.partial))
    name = options.pop("name", getattr(written, "__name__", None))
    if name in (None, "<lambda>"):
        raise TypeError(f"{written!r} has no name for the model; give it one with tool(function, name=...)")

    description, notes = parse_docstring(inspect.getdoc(written))
    try:
        codec = codec_for(options.pop("parameters")) if "parameters" in options else _signature(layers, notes)
    except TypeError as error:
        raise TypeError(f"tool {name}: {error}") from error
    bound = _bound_names(layers)

    def call(params: Object) -> object:
        # A JSON Schema of the program's own may let such a name through.
        if taken := bound & params["arguments"].keys():
            raise ValueError(f"{min(taken)} is not expected")
        return function(**codec.load(params["arguments"]))

    function_id = _register(callbacks, Callback(call, "value"))
    return present(name=name, description=description, parameters=codec.schema, function=function_id) | options


def _layers(function: Any) -> Iterator[Any]:
    """Go from a callable through its partials and decorators, `@tool` among them, to the function inside."""
    while function is not None:
        yield function
        function = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)


def _bound_names(layers: list[Any]) -> set[str]:
    """What a partial has bound is the program's choice, such as a customer's id, and the model must not change it."""
    return {name for layer in layers if isinstance(layer, functools.partial) for name in layer.keywords}


def _signature(layers: list[Any], notes: Mapping[str, str]) -> Codec:
    scope = getattr(layers[-1], "__globals__", None) or getattr(inspect.getmodule(layers[-1]), "__dict__", {})
    bound = _bound_names(layers)
    fields, others = [], None
    for name, parameter in inspect.signature(layers[0]).parameters.items():
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f"the model gives arguments by name, so it cannot give {name}")
        if type(parameter.default).__name__ == "FieldInfo":
            raise TypeError(f"Field(...) is no default value; write {name}: Annotated[..., Field(...)]")
        if name in bound:
            continue
        hint = _resolve(name, parameter.annotation, scope)
        if parameter.kind is not parameter.VAR_KEYWORD:
            fields.append(Field(name, hint, parameter.default is parameter.empty, notes.get(name), parameter.default))
        elif not bound:
            others = hint
    return codec_for_fields(fields, others)


def _resolve(name: str, annotation: object, scope: dict[str, Any]) -> object:
    """Resolve one hint, so that the others, such as the return type, need not exist at run time."""
    if annotation is inspect.Parameter.empty:
        return Any
    try:
        return get_type_hints(SimpleNamespace(__annotations__={name: annotation}), scope, include_extras=True)[name]
    except NameError as error:
        raise TypeError(f"the hint of {name} must exist at run time, at the top of its module: {error}") from error
