"""Follows a page as its reader would, in the current folder, and compares what is printed with what the page shows.

A block whose first line is a comment with a file's name is saved as that file. In a `console` block, a line that starts
with `$ ` is run. Ids and times differ from run to run, so any id matches any other, and a later command that quotes one
gets the id that was really printed.
"""

import re
import subprocess
from pathlib import Path

from pages import FENCE, PAGES, ROOT

FILE_NAME = re.compile(r"# ([\w-]+\.\w+)\n")
STEP = re.compile(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)")
# A page shortens an id to its first digits.
ID = re.compile(r"\b[0-9a-f]{8}…|\b[0-9a-f]{48,}(?:\.[0-9a-f]{16})?\b")
TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")


def follow(page: str) -> int:
    """Returns the number of commands that it ran."""
    real_ids: dict[str, str] = {}
    commands = 0
    for language, code in FENCE.findall(PAGES[ROOT / page]):
        if name := FILE_NAME.match(code):
            Path(name[1]).write_text(code, encoding="utf-8")
        elif language == "console":
            assert code.startswith("$ "), f"{page} shows output with no command:\n{code}"
            for command, shown in STEP.findall(code):
                printed = run(ID.sub(lambda found: real_ids[found[0]], command))
                assert words(printed) == words(shown), f"$ {command}\n{printed}but {page} shows\n{shown}"
                real_ids.update(zip(ID.findall(shown), ID.findall(printed), strict=True))
                commands += 1
    return commands


def run(command: str) -> str:
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=120,
    )
    assert done.returncode == 0, f"$ {command}\n{done.stdout}"
    return done.stdout


def words(output: str) -> list[str]:
    """A page wraps long lines and narrows columns, so spacing does not count."""
    return TIME.sub("TIME", ID.sub("ID", output)).split()
