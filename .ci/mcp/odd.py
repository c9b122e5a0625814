"""Fails if a call that an official client completes directly does not complete through the gateway.

The arguments are a seed and a number of cases.
"""

import asyncio
import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from odd_cases import cases
from processes import GATEWAY, TOOLS

logging.disable()  # The client logs each message that it cannot read.
SERVER = str(Path(__file__).with_name("odd_server.py"))


def python(file, way, command):
    async def drive(errors):
        results = {}
        server = stdio_client(StdioServerParameters(command=command[0], args=command[1:]), errors)
        async with Client(server, mode="legacy", read_timeout_seconds=60) as client:
            if way == "gateway":
                await client.list_tools()
            for case in json.loads(file.read_text()):
                try:
                    if way == "direct":
                        await client.get_prompt(case["name"])
                        await client.list_tools(cache_mode="refresh")
                    result = await client.call_tool(case["name"], case["arguments"])
                    results[case["name"]] = result.model_dump(mode="json", by_alias=True)
                except Exception as error:
                    results[case["name"]] = repr(error)
        return results

    with open(os.devnull, "w") as errors:
        return asyncio.run(drive(errors))


def typescript(file, way, command):
    output = file.with_name("results.json")
    subprocess.run(["node", TOOLS / "odd.mjs", file, output, way, *command], check=True, timeout=600)
    return json.loads(output.read_text())


def substance(result):
    """What a model would read of a success. Of anything else, all of it."""
    if isinstance(result, str) or result.get("isError"):
        return result
    return [[block["type"], block.get("text")] for block in result["content"]], result.get("structuredContent")


def received(file):
    calls = {}
    for name, arguments in map(json.loads, file.read_text().splitlines()):
        calls.setdefault(name, []).append(arguments)
    return calls


def compare(client, made):
    with tempfile.TemporaryDirectory() as name:
        file, calls, policy = (Path(name, it) for it in ("cases.json", "calls", "harness.toml"))
        file.write_text(json.dumps(made))
        server = [SERVER, str(file), str(calls)]
        tools = (f'[tools.{it["name"]}]\neffect = "write"\nrisk = "auto"\nidentity = "all"\n' for it in made)
        policy.write_text(
            f"[servers.odd]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps(server)}\n{''.join(tools)}"
        )
        direct, sent = client(file, "direct", [sys.executable, *server, "--one"]), received(calls)
        proxied, forwarded = client(file, "gateway", [GATEWAY, "gateway", "--policy", str(policy)]), received(calls)

    accepted = [case for case in made if not isinstance(direct[case["name"]], str)]
    failures = 0
    for case in accepted:
        name = case["name"]
        if (substance(direct[name]), sent[name]) != (substance(proxied[name]), forwarded.get(name)):
            failures += 1
            print(f"  FAILED {case}\n    directly: {direct[name]}\n    through the gateway: {proxied[name]}")
    print(
        f"{client.__name__}: {len(accepted) - failures} of the {len(accepted)} that it accepts directly, "
        f"out of {len(made)}"
    )
    # A client that accepted little would excuse the gateway.
    return not failures and len(accepted) > len(made) / 3


seed, count = map(int, sys.argv[1:])
sys.exit(not all([compare(client, cases(seed, count)) for client in (python, typescript)]))
