"""Runs `init`, `tools`, `check`, `replay` and `gateway` of the given program, in the current folder."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import server

program, policy = sys.argv[1], ["--policy", "harness.toml"]
signal.alarm(120)


def run(*arguments):
    return subprocess.check_output([program, *arguments], text=True)


run("init", "--", sys.executable, server.__file__)
Path("tools.json").write_text(run("tools", *policy))
assert "get_order" in run("check", *policy, "--tools", "tools.json")

messages = []
for order in [7, "seven"]:
    function = {"name": "get_order", "arguments": json.dumps({"id": order})}
    messages += [
        {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "a", "content": "shipped"},
    ]
Path("runs.jsonl").write_text(json.dumps({"id": "run", "messages": messages}))
lines = run("replay", *policy, "--tools", "tools.json", "--json", "runs.jsonl").splitlines()
assert [json.loads(line)["verdict"] for line in lines] == ["ran", "INVALID_ARGUMENTS"], lines

pipe = subprocess.PIPE
with subprocess.Popen([program, "gateway", *policy], stdin=pipe, stdout=pipe, text=True) as gateway:

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=gateway.stdin, flush=True)

    def ask(id, method, **params):
        send(id=id, method=method, params=params)
        return next(it for it in map(json.loads, gateway.stdout) if it.get("id") == id)["result"]

    client = {"name": "check", "version": "1"}
    ask(1, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    send(method="notifications/initialized")
    result = ask(2, "tools/call", name="get_order", arguments={"id": 7})
    assert result["content"][0]["text"] == "shipped", result
assert gateway.returncode == 0
