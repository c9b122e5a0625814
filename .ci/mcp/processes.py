"""Starts the programs that a check talks to."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

GATEWAY = os.environ["GATEWAY"]
TOOLS = Path(os.environ["MCP_TOOLS"])
TOKEN = "a-token-for-this-check-only"


@contextlib.contextmanager
def listening(*command: str | Path) -> Iterator[str]:
    """Runs a server on loopback, and yields the URL that it prints."""
    with tempfile.NamedTemporaryFile("r") as log, open(log.name, "w") as output:
        environment = {**os.environ, "TOWER_HARNESS_TOKEN": TOKEN}
        server = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        try:
            for _ in range(1200):
                if url := re.search(r"http://127\.0\.0\.1:\d+/mcp", Path(log.name).read_text()):
                    break
                assert server.poll() is None, f"{command} quit"
                time.sleep(0.05)
            assert url, f"{command} did not start"
            yield url.group()
        except BaseException:
            print(log.read())
            raise
        finally:
            server.terminate()
            server.wait(60)


def gateway(policy: str | Path) -> contextlib.AbstractContextManager[str]:
    return listening(GATEWAY, "gateway", "--policy", policy, "--listen", "127.0.0.1:0")
