"""A LangGraph graph with a checkpoint after each write. usage: with_langgraph.py PORT"""

import asyncio
import sys
from typing import TypedDict

import teller
import uvloop
from aiohttp import web
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    job: teller.Job
    receipts: list[str]


async def charge(state: State) -> dict[str, list[str]]:
    job, receipts = state["job"], state["receipts"]
    return {"receipts": [*receipts, await teller.charge(job["orders"][len(receipts)], job["offer"])]}


def after_charge(state: State) -> str:
    return END if len(state["receipts"]) == len(state["job"]["orders"]) else "charge"


def thread(name: str) -> RunnableConfig:
    return {"configurable": {"thread_id": name}}


async def main() -> None:
    builder = StateGraph(State).add_node(charge).add_edge(START, "charge").add_conditional_edges("charge", after_charge)
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        graph = builder.compile(checkpointer=saver)

        async def run(request: web.Request) -> web.Response:
            job: teller.Job = await request.json()
            state = await graph.ainvoke(State(job=job, receipts=[]), thread(job["id"]), durability="sync")
            return web.json_response(state["receipts"])

        # The library resumes a thread only when it is invoked again, so its user has to write this.
        names = {saved.config["configurable"]["thread_id"] async for saved in saver.alist(None)}
        resumed = [graph.ainvoke(None, thread(name), durability="sync") for name in names]

        app = web.Application()
        app.add_routes([web.post("/run", run)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", int(sys.argv[1])).start()
        await asyncio.gather(*resumed, asyncio.Event().wait())


uvloop.run(main())
