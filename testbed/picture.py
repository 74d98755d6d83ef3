"""Draws what a run leaves on a terminal: `python -m testbed.picture > docs/run.svg`."""

import io
import os
import pty
import re
import subprocess
import sys
import tempfile
from contextlib import suppress

from rich.console import Console
from rich.text import Text

_ARGUMENTS = ["run", "examples/pipeline.yaml"]
_COLUMNS = 92
# Rich's own frame loads a font from the web.
_FRAME = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""


def _printed() -> str:
    ours, theirs = pty.openpty()
    with tempfile.TemporaryDirectory() as state:
        env = {"TERM": "xterm-256color", "COLUMNS": str(_COLUMNS), "LINES": "50", "NO_COLOR": ""}
        env |= {"FRAMEWORK_CTL_STATE_DIR": state, "FRAMEWORK_CTL_RUNTIME": "sandbox"}
        command = [sys.executable, "-m", "framework_ctl", *_ARGUMENTS]
        run = subprocess.Popen(command, env=os.environ | env, stdout=theirs, stderr=theirs)
        os.close(theirs)
        printed = b""
        with suppress(OSError):  # The terminal has closed.
            while data := os.read(ours, 65536):
                printed += data
        if run.wait():
            sys.exit(printed.decode())
    return printed.decode()


def _screen(printed: str) -> list[str]:
    """The live tree is redrawn by erasing lines and moving up."""
    lines = [""]
    for piece in re.split(r"(\n|\x1b\[1A|\x1b\[2K)", re.sub(r"\r|\x1b\[\?25[hl]", "", printed)):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[1A":
            lines.pop()
        else:
            lines[-1] = "" if piece == "\x1b[2K" else lines[-1] + piece
    return lines


if __name__ == "__main__":
    console = Console(file=io.StringIO(), record=True, width=_COLUMNS)
    console.print(Text(f"$ framework-ctl {' '.join(_ARGUMENTS)}", "bold"))
    console.print(Text.from_ansi("\n".join(_screen(_printed())).rstrip()))
    print(console.export_svg(title="", code_format=_FRAME, unique_id="run"), end="")
