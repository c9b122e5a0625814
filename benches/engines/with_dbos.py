"""A DBOS workflow with a step for each write. usage: with_dbos.py PORT POSTGRES_URL"""

import sys

import teller
import uvloop
from aiohttp import web
from dbos import DBOS, SetWorkflowID

DBOS(config={"name": "shop", "system_database_url": sys.argv[2], "enable_otlp": False, "log_level": "WARNING"})


@DBOS.step()
async def charge(order: str, offer: teller.Offer) -> str:
    return await teller.charge(order, offer)


@DBOS.workflow()
async def check_out(job: teller.Job) -> list[str]:
    return [await charge(order, job["offer"]) for order in job["orders"]]


async def run(request: web.Request) -> web.Response:
    job: teller.Job = await request.json()
    with SetWorkflowID(job["id"]):
        return web.json_response(await check_out(job))


# This also recovers the workflows that were under way.
DBOS.launch()
app = web.Application()
app.add_routes([web.post("/run", run)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())
