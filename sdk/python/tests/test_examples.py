"""Runs each example as it is."""

import re
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

CASES = {
    "run.py": ([{"text": "Paris"}], r"Paris\n"),
    "stream.py": ([{"text": ["It calls ", "itself."]}], r"It calls itself\.\n"),
    "cancel.py": ([{"text": ["1", {"pause": 600}, "2"]}], r"cancelled after '1'\n"),
    "confirm.py": (
        [
            ("read_file", {"path": "script.yaml"}),
            {"when": "Only file names", "calls": [{"name": "list_files", "arguments": {}}]},
            {"echo": "input"},
        ],
        r".*asks for read_file.*asks for list_files.*script\.yaml.*",
    ),
    "function.py": (
        [("order_status", {"order_id": "A-1042"}), ("final_answer", {"carrier": "DHL", "days_left": 3})],
        r"order_status.*A-1042.* -> .*DHL.*\nDelivery\(carrier='DHL', days_left=3\)\n",
    ),
}


@pytest.mark.parametrize("name", sorted(path.name for path in EXAMPLES.glob("*.py")))
def test_example(name, script, python):
    replies, expected = CASES[name]
    script(*replies)
    assert re.fullmatch(expected, python(EXAMPLES / name), re.DOTALL)
