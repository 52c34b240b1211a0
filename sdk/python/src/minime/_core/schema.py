"""From a type hint to its JSON Schema, and to the function that makes such a value of JSON."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import inspect
import json
import types
import typing
from collections import abc
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from .docstring import parse_docstring
from .wire import Object, as_iso, present, to_json


class Codec(NamedTuple):
    schema: Object
    load: Callable[[Any], Any]
    """Raises ValueError for a value of another shape, which is how a union finds its member."""


class Field(NamedTuple):
    name: str
    hint: object
    is_required: bool
    description: str | None = None
    default: object = None


def codec_for(hint: object) -> Codec:
    """Compile a hint. A JSON Schema stands for itself, and its values stay JSON."""
    if isinstance(hint, Mapping):
        return Codec(to_json(hint), _same)
    compiler = _Compiler()
    return compiler.finish(compiler.compile(hint))


def codec_for_fields(fields: Iterable[Field], others: object) -> Codec:
    """Compile an object that loads as a dict. `others` is the hint of further keys, or None to allow none."""
    compiler = _Compiler()
    return compiler.finish(compiler.fields(fields, others))


_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_ARRAYS: dict[object, Callable[[Any], object]] = {
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((set, abc.Set, abc.MutableSet), set),
    frozenset: frozenset,
    tuple: tuple,
}
_MOMENTS: dict[object, Object] = {
    datetime.datetime: {"format": "date-time"},
    datetime.date: {"format": "date"},
    # The format "time" demands a zone, which the model would have to make up.
    datetime.time: {"pattern": r"^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?(Z|[+-][0-9]{2}:[0-9]{2})?$"},
}
_EXACT_BELOW = 2**53
"""From here on, a float stands for more than one integer."""
# By name, which saves importing their modules.
_FROM_TEXT: dict[tuple[str, str], Object] = {
    ("uuid", "UUID"): {"type": "string", "format": "uuid"},
    ("pathlib", "Path"): {"type": "string"},
    ("decimal", "Decimal"): {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?$"},
}


class _Compiler:
    def __init__(self) -> None:
        self._definitions: Object = {}
        self._names: dict[object, str] = {}
        self._unfinished: dict[object, list[Codec]] = {}

    def finish(self, codec: Codec) -> Codec:
        return Codec({**codec.schema, "$defs": self._definitions}, codec.load) if self._definitions else codec

    def compile(self, hint: Any) -> Codec:
        hint = type(None) if hint is None else hint
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if _is_for_pydantic(hint):
            return self._pydantic(hint)
        if hint is Any or hint is object:
            return Codec({}, _same)
        if origin is Annotated:
            note = next((note for note in arguments[1:] if isinstance(note, str)), None)
            return _described(self.compile(arguments[0]), description=note)
        if origin is Literal:
            return _choice(arguments)
        if origin in (typing.Union, types.UnionType):
            return _union([self.compile(member) for member in arguments])
        if _qualifier(hint):
            return self.compile(arguments[0])
        if isinstance(hint, dataclasses.InitVar):
            return self.compile(hint.type)
        if hasattr(hint, "__supertype__"):  # NewType
            return self.compile(hint.__supertype__)
        if type(hint).__name__ == "TypeAliasType":
            return self._recursive(hint, lambda: self.compile(hint.__value__))
        if isinstance(origin, type) and (codec := self._class(origin, arguments)):
            return codec
        raise TypeError(f"{hint!r} has no JSON Schema; use a dataclass, a TypedDict, a pydantic model or a plain type")

    def fields(self, fields: Iterable[Field], others: object = None) -> Codec:
        codecs, required = {}, []
        for name, hint, is_required, description, default in fields:
            shown = default if type(default) in (str, int, bool) else None
            try:
                codecs[name] = _described(self.compile(hint), description=description, default=shown)
            except TypeError as error:
                raise TypeError(f"{name}: {error}") from None
            if is_required:
                required.append(name)
        other = None if others is None else self.compile(others)

        def load(value: object) -> Object:
            given = _expect(dict, value)
            if missing := [name for name in required if name not in given]:
                raise ValueError(f"{missing[0]} is missing")
            loaded = {}
            for name, item in given.items():
                if not (codec := codecs.get(name, other)):
                    raise ValueError(f"{name} is not expected")
                loaded[name] = codec.load(item)
            return loaded

        schema = present(
            type="object",
            properties={name: codec.schema for name, codec in codecs.items()},
            required=required or None,
            additionalProperties=(other.schema or True) if other else False,
        )
        return Codec(schema, load)

    def _class(self, cls: type, arguments: tuple[Any, ...]) -> Codec | None:
        if cls in _SCALARS:
            return Codec({"type": _SCALARS[cls]}, lambda value: _expect(cls, value))
        if issubclass(cls, enum.Enum):
            return _choice(cls)
        if cls is tuple and arguments and arguments[-1] is not ...:
            return _fixed_tuple([self.compile(item) for item in arguments])
        if cls in _ARRAYS:
            return _array(_ARRAYS[cls], self.compile(arguments[0] if arguments else Any))
        if cls in (dict, abc.Mapping, abc.MutableMapping):
            return _mapping(*map(self.compile, arguments or (str, Any)))
        if dataclasses.is_dataclass(cls) or (issubclass(cls, dict) and hasattr(cls, "__required_keys__")):
            return self._recursive(cls, lambda: self._record(cls))
        return _from_text(cls)

    def _record(self, cls: Any) -> Codec:
        nested = {name: value for name, value in vars(cls).items() if isinstance(value, type)}
        try:
            hints = get_type_hints(cls, localns={**nested, cls.__name__: cls}, include_extras=True)
        except NameError as error:
            raise TypeError(f"the hints of {cls.__name__} must exist at the top of its module: {error}") from error
        # A dataclass with no docstring is given its signature as one.
        is_written = cls.__doc__ and not cls.__doc__.startswith(f"{cls.__name__}(")
        description, notes = parse_docstring(inspect.cleandoc(cls.__doc__) if is_written else None)
        codec = self.fields(Field(name, hints[name], required, notes.get(name)) for name, required in _keys(cls, hints))
        return _described(Codec(codec.schema, lambda value: cls(**codec.load(value))), description=description or None)

    def _recursive(self, hint: Any, build: Callable[[], Codec]) -> Codec:
        """Write a named type in place, which small models follow best, and refer to it only from within itself."""
        if hint in self._unfinished:
            finished = self._unfinished[hint]
            return Codec({"$ref": f"#/$defs/{self._name(hint)}"}, lambda value: finished[0].load(value))
        self._unfinished[hint] = []
        codec = build()
        self._unfinished.pop(hint).append(codec)
        if hint in self._names:
            self._definitions[self._names[hint]] = codec.schema
        return codec

    def _name(self, key: object) -> str:
        return self._names.setdefault(key, f"T{len(self._names) + 1}")

    def _pydantic(self, hint: Any) -> Codec:
        from pydantic import TypeAdapter

        adapter = TypeAdapter(hint)
        prefix = self._name(object())  # Two models may each have an `Item`.
        schema = adapter.json_schema(ref_template=f"#/$defs/{prefix}{{model}}")
        self._definitions |= {prefix + name: definition for name, definition in schema.pop("$defs", {}).items()}
        if "$ref" in schema:  # A model that recurs. Tools and answers need its `type` at the top.
            schema = self._definitions[schema.pop("$ref").removeprefix("#/$defs/")] | schema

        def load(value: object) -> object:
            loaded = adapter.validate_json(json.dumps(value))
            if given := list(_large_numbers(value)):
                _check_not_rounded(given, adapter.dump_python(loaded, warnings=False))
            return loaded

        return Codec(schema, load)


def _is_for_pydantic(hint: object) -> bool:
    constraints = (type(note).__module__.partition(".")[0] for note in getattr(hint, "__metadata__", ()))
    is_model = hasattr(hint, "__get_pydantic_core_schema__") or hasattr(hint, "__pydantic_validator__")
    return is_model or any(module in ("pydantic", "annotated_types") for module in constraints)


def _qualifier(hint: object) -> str | None:
    """Recognise a TypedDict's qualifiers by name, since they may come from typing_extensions."""
    name = getattr(get_origin(hint), "_name", None)
    return name if name in ("Required", "NotRequired", "ReadOnly") else None


def _keys(cls: Any, hints: Mapping[str, object]) -> list[tuple[str, bool]]:
    """List the keys of a dataclass or TypedDict, each with whether it is required."""
    if dataclasses.is_dataclass(cls):
        names = {field.name for field in dataclasses.fields(cls) if field.init}
        names |= {name for name, hint in hints.items() if isinstance(hint, dataclasses.InitVar)}
        fields = [field for field in cls.__dataclass_fields__.values() if field.name in names]
        return [(field.name, field.default is field.default_factory is dataclasses.MISSING) for field in fields]
    # `__required_keys__` overlooks qualifiers in hints that were strings.
    stated: dict[str | None, bool] = {"Required": True, "NotRequired": False}
    return [(name, stated.get(_qualifier(hint), name in cls.__required_keys__)) for name, hint in hints.items()]


def _same(value: object) -> object:
    return value


def _expect(cls: type, value: Any) -> Any:
    # JSON has one kind of number.
    if cls is float and type(value) is int:
        if float(value) != value:
            raise ValueError(f"{value} has more digits than a float holds")
        return float(value)
    if cls is int and type(value) is float and value.is_integer():
        if abs(value) >= _EXACT_BELOW:
            raise ValueError(f"{value} may have been rounded; write an integer in digits alone")
        return int(value)
    if type(value) is not cls:
        raise ValueError(f"expected {cls.__name__}, not {type(value).__name__}")
    return value


def _large_numbers(value: Any) -> Iterator[int | float]:
    if isinstance(value, dict | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _large_numbers(item)
    elif type(value) in (int, float) and abs(value) >= _EXACT_BELOW:
        yield value


def _check_not_rounded(given: list[int | float], loaded: object) -> None:
    """Hold pydantic, which turns any int into a float and back, to the conversions that `_expect` allows."""
    unchanged = {(type(number), number) for number in given}
    sources = {float(number): number for number in given}
    for number in _large_numbers(loaded):
        if (type(number), number) not in unchanged and float(number) in sources:
            _expect(type(number), sources[float(number)])


def _described(codec: Codec, **notes: object) -> Codec:
    return Codec(codec.schema | present(**notes), codec.load)


def _choice(members: Iterable[object]) -> Codec:
    choices = [(to_json(member), member) for member in members]

    def load(value: object) -> object:
        for plain, member in choices:
            if plain == value and isinstance(plain, bool) == isinstance(value, bool):
                return member
        raise ValueError(f"{value!r} is not one of the choices")

    kinds = {_SCALARS.get(type(plain)) for plain, _ in choices}
    return Codec(present(type=kinds.pop() if len(kinds) == 1 else None, enum=[plain for plain, _ in choices]), load)


def _union(members: list[Codec]) -> Codec:
    def load(value: object) -> object:
        faults = []
        for member in members:
            try:
                return member.load(value)
            except ValueError as error:
                faults.append(str(error))
        raise ValueError("; or ".join(faults))

    return Codec({"anyOf": [member.schema for member in members]}, load)


def _array(collect: Callable[[Any], object], item: Codec) -> Codec:
    return Codec({"type": "array", "items": item.schema}, lambda value: collect(map(item.load, _expect(list, value))))


def _fixed_tuple(items: list[Codec]) -> Codec:
    size = len(items)
    return Codec(
        {"type": "array", "prefixItems": [item.schema for item in items], "minItems": size, "maxItems": size},
        lambda value: tuple(item.load(given) for item, given in zip(items, _expect(list, value), strict=True)),
    )


def _mapping(key: Codec, item: Codec) -> Codec:
    if key.schema.get("type") != "string":
        raise TypeError("the keys of a JSON object are strings")
    names = None if key.schema == {"type": "string"} else key.schema
    return Codec(
        present(type="object", propertyNames=names, additionalProperties=item.schema or True),
        lambda value: {key.load(name): item.load(given) for name, given in _expect(dict, value).items()},
    )


def _from_text(cls: Any) -> Codec | None:
    if cls in _MOMENTS:
        return Codec({"type": "string", **_MOMENTS[cls]}, lambda value: cls.fromisoformat(as_iso(_expect(str, value))))

    def load(value: object) -> object:
        try:
            return cls(_expect(str, value))
        except ArithmeticError:
            raise ValueError(f"{value!r} is not a number") from None

    known = _FROM_TEXT.get((cls.__module__.partition(".")[0], cls.__name__))
    return Codec(known, load) if known else None
