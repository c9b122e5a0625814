"""A Restate service with a `ctx.run` block for each write. usage: with_restate.py PORT"""

import sys

import restate
import uvloop
from teller import Job, charge

shop = restate.Service("shop")


@shop.handler()
async def run(ctx: restate.Context, job: Job) -> list[str]:
    return [await ctx.run_typed(order, charge, order=order, offer=job["offer"]) for order in job["orders"]]


uvloop.run(restate.serve(restate.app([shop]), host="127.0.0.1", port=int(sys.argv[1])))
