"""An MCP server that writes each refund in the file `books`. It never answers a refund of one cent."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}, "cents": {"type": "integer"}}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "till", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "refund", "inputSchema": SCHEMA}]},
    "tools/call": {"content": [{"type": "text", "text": "refunded"}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/call":
        cents = request["params"]["arguments"]["cents"]
        with open("books", "a", encoding="utf-8") as books:
            print(cents, file=books)
        if cents == 1:
            continue
    if "id" in request:
        result = RESULTS.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
