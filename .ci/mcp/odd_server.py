"""Serves the cases in a file on stdio, and notes in another the arguments of each call.

With `--one`, it lists only the tool that `prompts/get` last named, since a client may refuse a whole list.
"""

import json
import sys
from pathlib import Path

cases = {case["name"]: case for case in json.loads(Path(sys.argv[1]).read_text())}
calls, one = Path(sys.argv[2]).open("w", buffering=1), "--one" in sys.argv  # noqa: SIM115
listed = [] if one else [case["tool"] for case in cases.values()]
INFO = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}


def reply(request, member, text):
    print(f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},"{member}":{text}}}', flush=True)


for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params", {})
    if not method or "id" not in request:
        continue
    if method == "initialize":
        reply(request, "result", json.dumps(INFO))
        continue
    if method == "tools/list":
        reply(request, "result", f'{{"tools":[{",".join(listed)}]}}')
    elif method == "prompts/get":
        listed = [cases[params["name"]]["tool"]]
        reply(request, "result", '{"messages":[]}')
    elif method == "tools/call":
        print(json.dumps([params["name"], params["arguments"]]), file=calls)
        print(cases[params["name"]]["answer"].replace("ID", json.dumps(request["id"])), flush=True)
    # A client that skipped the answer fails now, and not at its time limit.
    if one or not method.startswith("tools/"):
        reply(request, "error", '{"code":-32601,"message":"no answer"}')
