"""Every test has a scratch folder, and runs the real mm with a scripted test double as its model."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import minime


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    assert "MM_BIN" in os.environ, "run these with make test-python, or set MM_BIN"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MM_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MM_MODEL", f"script/{tmp_path / 'script.yaml'}")
    monkeypatch.setenv("PYTHONPATH", str(Path(minime.__file__).parents[1]))
    (tmp_path / "script.yaml").write_text('[{"echo": "input", "repeat": true}]')


@pytest.fixture
def script():
    """Set the model's replies. A pair stands for a tool call."""

    def write(*replies):
        spelt = [{"calls": [{"name": r[0], "arguments": r[1]}]} if isinstance(r, tuple) else r for r in replies]
        Path("script.yaml").write_text(json.dumps(spelt))

    return write


@pytest.fixture
def python():
    """Run a program, which must end well and in silence, and return what it printed."""

    def run(*arguments, executable=sys.executable):
        ended = subprocess.run([executable, "-X", "dev", *arguments], capture_output=True, text=True, timeout=120)
        # Development mode also reports any step of a loop that took 0.1 s, as one may on a busy machine.
        complaints = re.sub(r"(?m)^Executing <.* took [\d.]+ seconds\n", "", ended.stderr)
        assert (ended.returncode, complaints) == (0, "")
        return ended.stdout

    return run
