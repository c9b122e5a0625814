"""Writes a policy with `init`, and drives its gateway with the Python and TypeScript clients."""

import asyncio
import json
import re
import subprocess
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import BearerAuth
from processes import GATEWAY, TOKEN, TOOLS, gateway

SERVERS = TOOLS / "node_modules/@modelcontextprotocol"


def write_policy(folder):
    servers = {
        "everything": {"command": "node", "args": [f"{SERVERS}/server-everything/dist/index.js"]},
        "files": {"command": "node", "args": [f"{SERVERS}/server-filesystem/dist/index.js", f"{folder}/files"]},
    }
    (folder / "files").mkdir()
    (folder / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    subprocess.run([GATEWAY, "init", "servers.json"], cwd=folder, check=True)
    policy = folder / "harness.toml"
    subprocess.run([GATEWAY, "check", "--policy", policy], check=True, stdout=subprocess.DEVNULL)

    # The edits that a person might make.
    text = policy.read_text().replace('wait = "2s"', 'wait = "1s"')
    for tool, rules in {
        "write_file": 'effect = "write"\nrisk = "confirm"\nidentity = ["path"]',
        "echo": 'effect = "read"\nrisk = "auto"',
        "trigger-elicitation-request": 'effect = "read"\nrisk = "auto"',
    }.items():
        text, count = re.subn(rf"(?s)(\[tools\.{tool}\]\n).*?\n\n", rf"\1{rules}\n\n", text)
        assert count == 1, tool
    policy.write_text(text)
    return policy


async def drive(server, mode, folder, run, **options):
    questions, progress = [], []

    async def answer(_, question):
        questions.append(question.message)
        if "refused" in question.message:
            return types.ElicitResult(action="decline")
        return types.ElicitResult(action="accept", content={"confirm": True, "name": "a name"})

    async def on_progress(done, *_):
        progress.append(done)

    async with Client(server, mode=mode, elicitation_callback=answer, **options) as client:

        async def call(tool, **arguments):
            meta = {"tower-harness/run": run}
            result = await client.call_tool(tool, arguments, progress_callback=on_progress, meta=meta)
            return result, "\n".join(block.text for block in result.content if block.type == "text")

        assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
        assert {"echo", "write_file"} <= {tool.name for tool in (await client.list_tools()).tools}
        assert (await call("echo", message="hi"))[1] == "Echo: hi"
        assert "image" in [block.type for block in (await call("get-tiny-image"))[0].content]
        assert "temperature" in (await call("get-structured-content", location="Chicago"))[0].structured_content
        await call("trigger-long-running-operation", duration=0.2, steps=4)
        assert progress == [1, 2, 3, 4], progress
        assert "a name" in (await call("trigger-elicitation-request"))[1]
        assert TOKEN not in (await call("get-env"))[1]
        assert (await client.get_prompt("simple-prompt")).messages
        assert (await client.read_resource((await client.list_resources()).resources[0].uri)).contents

        result, text = await call("get-sum", a="one", b=2)
        assert result.is_error and "INVALID_ARGUMENTS" in text, text
        result, text = await call("read_text_file", path=f"{folder}/files/missing")
        assert result.is_error and "TOOL_ERROR" in text and "ENOENT" in text, text

        questions.clear()
        file = folder / "files" / run
        assert not (await call("write_file", path=str(file), content="first"))[0].is_error
        assert file.read_text() == "first"
        file.unlink()
        result, text = await call("write_file", path=str(file), content="first")
        assert not result.is_error and "REPLAYED" in text, text
        assert "CONFLICT" in (await call("write_file", path=str(file), content="second"))[1]
        assert "DENIED" in (await call("write_file", path=f"{file}-2", content="refused"))[1]
        assert "APPROVAL_PENDING" in (await call("create_directory", path=str(file)))[1]
        assert len(questions) == 2 and not list(file.parent.iterdir()), questions
    print(f"{run}: ok")


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        policy = write_policy(folder)
        arguments = ["gateway", "--policy", str(policy)]
        stdio = StdioServerParameters(command=GATEWAY, args=arguments, env={"TOWER_HARNESS_TOKEN": TOKEN})
        with gateway(policy) as url:
            for mode in ("legacy", "auto"):
                asyncio.run(drive(stdio, mode, folder, f"python-stdio-{mode}"))
                asyncio.run(drive(url, mode, folder, f"python-http-{mode}", auth=BearerAuth(TOKEN)))
            subprocess.run(["node", TOOLS / "clients.mjs", GATEWAY, policy, url, TOKEN], check=True, timeout=300)


main()
