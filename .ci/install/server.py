"""An MCP server with one read, which needs nothing but Python."""

import json
import sys

TOOL = {
    "name": "get_order",
    "inputSchema": {"type": "object", "properties": {"id": {"type": "integer"}}},
    "annotations": {"readOnlyHint": True},
}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "shop", "version": "1"},
    },
    "ping": {},
    "tools/list": {"tools": [TOOL]},
    "tools/call": {"content": [{"type": "text", "text": "shipped"}]},
}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" not in request:
            continue
        if request["method"] in RESULTS:
            answer = {"result": RESULTS[request["method"]]}
        else:
            answer = {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
