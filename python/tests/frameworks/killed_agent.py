"""A LangGraph agent that refunds one order: `killed_agent.py FOLDER BANK_PORT alone|guarded|checked`.

Run again on the same folder, it resumes from its checkpoint. It prints what its model read.
"""

import json
import sys
from http.client import HTTPConnection
from typing import Any

from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from scripted import Script, ScriptedChatModel
from shop import AUTO, READ, refund

from tower_harness import Harness
from tower_harness.langchain import HarnessMiddleware

folder, port, mode = sys.argv[1:]


def ask_bank(method: str, order_id: int) -> Any:
    bank = HTTPConnection("127.0.0.1", int(port), timeout=60)
    bank.request(method, f"/refunds/{order_id}")
    return json.load(bank.getresponse())


def issue_refund(order_id: int, cents: int, reason: str) -> str:
    """Refunds an order."""
    ask_bank("POST", order_id)
    return "Refunded."


def find_refund(order_id: int) -> dict[str, Any]:
    """Says whether an order has been refunded."""
    return {"applied": ask_bank("GET", order_id) > 0, "result": "Refunded."}


check = {"status_check": "find_refund"} if mode == "checked" else {}
harness = Harness(store=f"sqlite:{folder}/harness.db", tools={"issue_refund": AUTO | check, "find_refund": READ})
script = Script()
config: RunnableConfig = {"configurable": {"thread_id": "ticket-41"}}

with SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
    agent: Any = create_agent(
        ScriptedChatModel(script=script),
        [issue_refund, find_refund],
        middleware=[] if mode == "alone" else [HarnessMiddleware(harness)],
        checkpointer=saver,
    )
    if agent.get_state(config).next:
        agent.invoke(None, config, durability="sync")
    else:
        script.steps.append(refund())
        agent.invoke({"messages": [{"role": "user", "content": "Refund order 7."}]}, config, durability="sync")
print(*script.read.values())
