"""What the tests share."""

import json
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from tower_harness import Failure

PROGRAM = str(Path(sys.executable).with_name("tower-harness"))
PRELUDE = """
import asyncio, os, sys, threading, time
from tower_harness import *

harness = Harness(store="sqlite:harness.db")

def book(line):
    with open("books", "a") as books:
        print(line, file=books)

def say(*words):
    print(*words, flush=True)
"""


@contextmanager
def fails(code: str, class_: str | None = None) -> Iterator[pytest.ExceptionInfo[Failure]]:
    with pytest.raises(Failure) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert class_ in (None, caught.value.class_), caught.value


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def program(*arguments: str) -> str:
    return subprocess.check_output([PROGRAM, *arguments], text=True, stdin=subprocess.DEVNULL)


def listed(noun: str) -> list[Any]:
    return [json.loads(line) for line in program(noun, "list", "--json").splitlines()]


def books() -> list[str]:
    return Path("books").read_text().split() if Path("books").exists() else []


@contextmanager
def started(*command: str) -> Iterator["subprocess.Popen[str]"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def script(*parts: str) -> list[str]:
    """The command of a Python process that has a `harness`, and `book` for its effects."""
    return [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + "".join(map(textwrap.dedent, parts))]


def output_of(*parts: str) -> list[str]:
    done = subprocess.run(script(*parts), capture_output=True, text=True, timeout=90)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.splitlines()


def next_line(process: "subprocess.Popen[str]") -> str:
    assert process.stdout
    return str(process.stdout.readline()).strip()
