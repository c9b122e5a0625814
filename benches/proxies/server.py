"""An MCP server on stdio that does as little as it can, in all three protocol versions."""

import json
import sys
from typing import Any

INFO = {"name": "echo", "version": "1"}
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}, "note": {"type": "string"}}}
CACHING = {"ttlMs": 60_000, "cacheScope": "public"}


def result(method: str, params: dict[str, Any]) -> dict[str, Any] | None:
    capabilities: dict[str, Any] = {"capabilities": {"tools": {}}}
    match method:
        case "initialize":
            return {"protocolVersion": params["protocolVersion"], "serverInfo": INFO, **capabilities}
        case "server/discover":
            meta = {"io.modelcontextprotocol/serverInfo": INFO}
            return {"supportedVersions": ["2026-07-28"], "_meta": meta, **capabilities, **CACHING}
        case "tools/list":
            return {"tools": [{"name": "search", "inputSchema": SCHEMA}], **CACHING}
        case "tools/call":
            return {"content": [{"type": "text", "text": params["arguments"]["note"]}]}
        case "ping":
            return {}
    return None


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request or "method" not in request:
        continue
    params = request.get("params") or {}
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if (answer := result(request["method"], params)) is None:
        reply["error"] = {"code": -32601, "message": "no such method"}
    elif "io.modelcontextprotocol/protocolVersion" in params.get("_meta", {}):
        reply["result"] = {"resultType": "complete", **answer}
    else:
        reply["result"] = answer
    print(json.dumps(reply), flush=True)
