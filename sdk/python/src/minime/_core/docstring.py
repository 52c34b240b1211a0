"""Reads a docstring in the Google, Sphinx or NumPy style."""

from __future__ import annotations

import re
import textwrap

_HEADING = r"(?:Args|Arguments|Keyword Args|Keyword Arguments|Parameters|Attributes)"
# Each style: its section on parameters, then one entry in that. Lines that are indented further continue an entry.
_STYLES = [
    (rf"^{_HEADING}:\n((?:[ \t].*\n|\n)+)", r"^\*{0,2}(\w+)(?: \(.*?\))?:(.*\n(?:[ \t].*\n)*)"),
    (rf"^{_HEADING}\n-{{3,}}\n((?:\w+(?: ?:.*)?\n(?:[ \t].*\n|\n)+)+)", r"^(\w+)(?: ?:.*)?\n((?:[ \t].*\n)+)"),
    (r"^(:(?:param|type) .*\n(?:[ \t].*\n)*)", r"^:param (?:[^:\n]+ )?(\w+):(.*\n(?:[ \t].*\n)*)"),
]


def parse_docstring(docstring: str | None) -> tuple[str, dict[str, str]]:
    """Split a cleaned docstring into what it says of each parameter, and the rest."""
    text = f"{docstring or ''}\n"
    notes = {}
    for section, entry in _STYLES:
        for body in re.findall(section, text, re.MULTILINE):
            for name, note in re.findall(entry, textwrap.dedent(body), re.MULTILINE):
                notes[name] = " ".join(note.split())
        text = re.sub(section, "", text, flags=re.MULTILINE)
    return text.strip(), notes
