"""The tutorial's commands run as written, in one shell, and print what the page shows."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "tutorial.md").read_text()
STEPS = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", PAGE, re.DOTALL)
PERCENTAGE = re.compile(r"(\d+(?:\.\d+)?)%")
END_OF_STEP = "=== end of step ==="


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def run(script, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            output, _ = shell.communicate(timeout=600)
        finally:
            with suppress(ProcessLookupError):  # the pager outlives a script that fails
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, output
    return output


def matches(shown, output):
    """`...` stands for any lines where it is a line, and otherwise for part of one. An estimate may be a point off."""
    lines = [
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in PERCENTAGE.sub("FIGURE", shown).splitlines()
    ]
    found = re.fullmatch("".join(lines).replace("FIGURE", PERCENTAGE.pattern), output)
    figures = [float(figure) for figure in PERCENTAGE.findall(shown)]
    return bool(found) and [float(figure) for figure in found.groups()] == pytest.approx(figures, abs=1)


def test_the_tutorial_runs_as_written(tmp_path):
    assert sum(bool(shown) for _, shown in STEPS) == PAGE.count("```text") > 0
    script = "".join(f"{commands}echo '{END_OF_STEP}'\n" for commands, _ in STEPS)
    *outputs, _ = run(script.replace("8751", str(free_port())), tmp_path).split(f"{END_OF_STEP}\n")
    for (commands, shown), output in zip(STEPS, outputs, strict=True):
        assert matches(shown, output), f"{commands}\nThe page shows:\n{shown}\nIt printed:\n{output}"
