"""The soak's servers, on standard input and output: a sound `shop`, one that gets `hung`, and a `flood`."""

import itertools
import json
import signal
import sys
import threading
import time
from typing import Any

Json = dict[str, Any]

ROLE = sys.argv[1]
TOOLS = {"shop": ["search", "limited", "refund"], "hung": ["stuck"], "flood": ["quiet", "noisy"]}[ROLE]
LABELS = {"items": {"not": {"pattern": r"^(a|aa)*\1b$"}}}
SCHEMA = {"type": "object", "properties": {"order": {}, "rows": {}, "labels": LABELS}}
QUESTION = {"message": "Are you there?", "requestedSchema": {"type": "object", "properties": {}}}

writing = threading.Lock()
# The calls of `noisy`, which report progress until they are cancelled.
tokens: dict[int, int] = {}


def send(**message: object) -> None:
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(file: str, line: object) -> None:
    with open(file, "a") as notes:
        print(line, file=notes)


def flood() -> None:
    """Each second: about 700 messages, 1 MB of them, and 1 MB on standard error."""
    for tick in itertools.count():
        time.sleep(0.1)
        for number in range(tick * 10, tick * 10 + 10):
            send(method="notifications/message", params={"level": "error", "data": "x" * 1000})
            send(method="notifications/resources/updated", params={"uri": f"flood://{number % 100}"})
            send(method=f"notifications/{['tools', 'prompts', 'resources'][number % 3]}/list_changed")
            send(method="notifications/unheard-of")
            send(id=f"ping-{number}", method="ping")
            send(id=f"question-{number}", method="elicitation/create", params=QUESTION)
            with writing:
                print("not a message", flush=True)
        for token in list(tokens.values())[-3:]:
            progress = {"progressToken": token, "progress": tick, "message": "x" * 32_000}
            send(method="notifications/progress", params=progress)
        sys.stderr.write(("noise " * 166 + "\n") * 100)


def result_of(request: Json) -> Json | None:
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            changing = {"listChanged": True, "subscribe": True}
            offers = dict.fromkeys(["tools", "prompts", "resources"] if ROLE == "flood" else ["tools"], changing)
            info = {"name": ROLE, "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": info}
        case "tools/list":
            fresh = [f"tool_{time.monotonic_ns()}"] if ROLE == "flood" else []
            return {"tools": [{"name": name, "inputSchema": SCHEMA} for name in TOOLS + fresh]}
        case "prompts/list":
            return {"prompts": []}
        case "resources/list":
            return {"resources": []}
        case "tools/call" if params["name"] == "noisy":
            tokens[request["id"]] = params["_meta"]["progressToken"]
            return None
        case "tools/call":
            if params["name"] == "refund":
                note("refunds", params["arguments"]["order"])
            return {"content": [{"type": "text", "text": "done"}]}
    return {}


def main() -> None:
    started = time.monotonic()
    note(f"{ROLE}-starts", started)
    for line in sys.stdin:
        if ROLE == "hung" and time.monotonic() > started + 2:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            note("hangs", time.monotonic())
            time.sleep(120)
            return
        message = json.loads(line)
        match message.get("method"):
            case None:
                pass
            case "server/discover":
                send(id=message["id"], error={"code": -32601, "message": "no such method"})
            case "notifications/initialized" if ROLE == "flood":
                threading.Thread(target=flood, daemon=True).start()
            case "notifications/cancelled":
                tokens.pop(message["params"]["requestId"], None)
            case _ if "id" in message and (result := result_of(message)) is not None:
                send(id=message["id"], result=result)


main()
