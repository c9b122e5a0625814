"""Runs the manual's policies, `tower-harness` commands and Python sample, each page in an empty folder."""

import asyncio
import contextlib
import json
import re
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

from mcp import Client, StdioServerParameters
from pages import PAGES, ROOT, blocks, commands, is_policy

INIT = "tower-harness init -- python3 shop.py"


def shell(command):
    print("$", command, flush=True)
    return subprocess.check_output(["bash", "-o", "pipefail", "-c", command], stdin=subprocess.DEVNULL, text=True)


@contextlib.contextmanager
def shop_folder():
    """Holds the files that the manual's commands name."""
    call = {"id": "a", "type": "function", "function": {"name": "issue_refund", "arguments": '{"order_id": 7}'}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "done"}]
    schema = {"type": "object", "properties": {"order_id": {"type": "integer"}}}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder)
        shutil.copy(ROOT / ".ci/manual/shop.py", path)
        (path / "tools.json").write_text(json.dumps([{"name": "issue_refund", "inputSchema": schema}]))
        (path / "runs.jsonl").write_text(json.dumps({"id": "run", "messages": messages}))
        with contextlib.chdir(path):
            yield path


def check_policies():
    with shop_folder() as folder:
        for page, policy in blocks("toml"):
            if is_policy(policy):
                (folder / "policy.toml").write_text(policy)
                shell(f"tower-harness check --policy policy.toml  # from {page.name}")


def run_commands(recording):
    lines = [
        (page, line) for page, code in blocks("sh") for line in code.splitlines() if line.startswith("tower-harness ")
    ]
    lines += [(page, line) for page, line in commands() if line.startswith("sqlite3 ")]
    for page in PAGES:
        if script := [line for source, line in lines if source == page]:
            with shop_folder() as folder:
                (folder / "calls.jsonl").write_bytes(recording)
                if not script[0].startswith("tower-harness init"):
                    shell(INIT)
                    asyncio.run(refund_once())
                for line in script:
                    # Brackets mark what is optional.
                    shell(re.sub(r"\[(--[^]]*)\]", r"\1", line))


async def refund_once(*options):
    """Starts the gateway from the MCP page's client configuration, and sends that page's call three times."""
    page = ROOT / "docs/mcp.md"
    config, sample = (next(code for source, code in blocks(kind) if source == page) for kind in ["json", "python"])
    policy = Path("harness.toml").resolve()
    # A refund pays, so it gets the scope that the policy's comment asks for.
    text = policy.read_text().replace('\nscope = "call"', '\nscope = "run"')
    policy.write_text(text.replace('wait = "2s"', 'wait = "100ms"'))
    config = config.replace("/path/to/tower-harness", shutil.which("tower-harness"))
    (server,) = json.loads(config.replace("/path/to/harness.toml", str(policy)))["mcpServers"].values()
    server["args"] += options

    async with Client(StdioServerParameters(**server)) as client:
        names = {"client": client, "conversation_id": "ticket-41"}
        exec("async def call():\n" + textwrap.indent("return " + sample, "    "), names)

        assert (await names["call"]()).meta["tower-harness/code"] == "APPROVAL_PENDING"
        assert not Path("books").exists()
        shell("tower-harness approvals approve " + json.loads(shell("tower-harness approvals list --json"))["id"])
        assert not (await names["call"]()).is_error
        assert (await names["call"]()).meta["tower-harness/replayed"]
    assert Path("books").read_text() == "7\n"


check_policies()
with shop_folder() as folder:
    shell(INIT)
    asyncio.run(refund_once("--record", "calls.jsonl"))
    recording = (folder / "calls.jsonl").read_bytes()
run_commands(recording)
