"""A user with a home of their own, who signs in at once."""

import os
import subprocess
import urllib.request
from pathlib import Path

GATEWAY = os.environ["GATEWAY"]


def environment(home: Path) -> dict[str, str]:
    return {"HOME": str(home), "PATH": os.environ["PATH"]}


def sign_in(home: Path, server: str) -> None:
    command = [GATEWAY, "login", server, "--no-browser"]
    with subprocess.Popen(
        command, cwd=home, env=environment(home), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as login:
        try:
            assert login.stdout
            address = login.stdout.readline()
            if address.startswith("http"):
                urllib.request.urlopen(address.strip(), timeout=60).close()
            assert login.wait(60) == 0
        finally:
            login.kill()
