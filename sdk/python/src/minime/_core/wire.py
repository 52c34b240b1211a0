"""JSON: from Python's values, to bytes, and back."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any, TypeAlias

Object: TypeAlias = dict[str, Any]

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def encode(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    try:
        return text.encode()
    except UnicodeEncodeError:
        # Half of a surrogate pair has no UTF-8 form, so it becomes U+FFFD.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def decode(message: bytes | bytearray) -> Any:
    """Parse a message. One that isn't JSON, such as a banner, gives None."""
    text = message.decode(errors="replace")
    try:
        value = json.loads(text)
        return json.loads(encode(value)) if _ESCAPED_SURROGATE.search(text) else value
    except (ValueError, RecursionError):
        return None


def to_json(value: object) -> Any:
    """Copy a value into JSON's own types."""
    return json.loads(encode(_plain(value)))


def as_iso(moment: str) -> str:
    """Spell an RFC 3339 date or time as `fromisoformat` needs it in Python 3.10: no Z, and six decimals."""
    return re.sub(r"\.(\d+)", lambda match: f".{match[1]:0<6.6}", moment.upper().replace("Z", "+00:00"))


def dig(value: object, *keys: str) -> Any:
    """Follow keys into what the agent sent. Anything missing or of another shape gives None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def present(**fields: object) -> Object:
    """Make an object of the fields that aren't None."""
    return {key: value for key, value in fields.items() if value is not None}


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple) and hasattr(value, "_asdict"):  # As a list, a row would lose its column names.
        return _plain(value._asdict())
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence | Set | Iterator | ValuesView) and not isinstance(value, bytes | bytearray):
        return [_plain(item) for item in value]
    return _plain(_simplify(value))


def _simplify(value: Any) -> object:
    from decimal import Decimal
    from uuid import UUID

    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")
