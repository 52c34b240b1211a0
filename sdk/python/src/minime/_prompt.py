"""What a prompt is made of."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ._definition import StrPath
from ._errors import MiniMeError

Prompt: TypeAlias = str | Sequence[str | Mapping[str, Any]]
"""Text, or a list of texts and ACP content blocks, such as those that `image` and `file` make."""

MESSAGE_LIMIT = 64 * 2**20

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF.{4}WEBP",
    "application/pdf": rb"%PDF-",
}


def image(source: StrPath | bytes) -> dict[str, Any]:
    """Read a PNG, JPEG, GIF or WebP image for a prompt, from a path or from its bytes."""
    name, data = ("this", source) if isinstance(source, bytes) else (source, _read(source))
    mime_type = _mime_type(data)
    if not mime_type.startswith("image/"):
        raise ValueError(f"{name} is not a PNG, JPEG, GIF or WebP image")
    return {"type": "image", "mimeType": mime_type, "data": _base64(data)}


def file(path: StrPath) -> dict[str, Any]:
    """Read a file for a prompt. Its content is sent, since the agent may be remote or confined."""
    from pathlib import Path

    data = _read(path)
    text = _as_text(data)
    content = {"mimeType": _mime_type(data), "blob": _base64(data)} if text is None else {"text": text}
    return {"type": "resource", "resource": {"uri": Path(path).absolute().as_uri(), **content}}


def to_blocks(prompt: Prompt) -> list[dict[str, Any]]:
    parts = prompt if isinstance(prompt, Sequence) and not isinstance(prompt, str | bytes) else [prompt]
    return [_to_block(part) for part in parts]


def _to_block(part: object) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if isinstance(part, Mapping) and "type" in part:
        return dict(part)
    raise TypeError(f"a prompt is made of strings, image(...) and file(...), not {type(part).__name__}")


def _read(path: StrPath) -> bytes:
    with open(os.fspath(path), "rb") as source:
        data = source.read(MESSAGE_LIMIT + 1)
    if len(data) > MESSAGE_LIMIT:
        raise MiniMeError(f"{path} is over the protocol's limit of 64 MiB", "limit")
    return data


def _mime_type(data: bytes) -> str:
    matches = (name for name, signature in _SIGNATURES.items() if re.match(signature, data))
    return next(matches, "application/octet-stream")


def _as_text(data: bytes) -> str | None:
    if b"\0" in data or _mime_type(data) in _SIGNATURES:
        return None
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return None


def _base64(data: bytes) -> str:
    import base64

    return base64.b64encode(data).decode()
