"""Kills the orders_api example again and again while clients retry, and then counts its rows.

usage: kill.py PROGRAM KILLS, with DATABASE_URL naming an empty database
"""

import collections
import heapq
import http.client
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time

PROGRAM, KILLS = sys.argv[1], int(sys.argv[2])
CLIENTS = 8


def sql(query):
    command = ["psql", "--no-psqlrc", "-At", os.environ["DATABASE_URL"], "-c", query]
    return [line.split("|") for line in subprocess.check_output(command, text=True).splitlines()]


class Orders:
    """Hands out the keys that are due for another try, or else new ones."""

    def __init__(self):
        self.lock = threading.Lock()
        self.due, self.ids, self.seen = [], {}, collections.Counter()
        self.made, self.closed = 0, False

    def take(self):
        with self.lock:
            if self.due and self.due[0][0] <= time.monotonic():
                return heapq.heappop(self.due)[1]
            if not self.closed:
                self.made += 1
                return f"key-{self.made}"

    def note(self, key, outcome, order=None, wait=0.0):
        with self.lock:
            self.seen[outcome] += 1
            if order is None:
                heapq.heappush(self.due, (time.monotonic() + wait, key))
            else:
                self.ids[key] = order


def post(key):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        headers = {"Idempotency-Key": key, "Content-Type": "application/json"}
        connection.request("POST", "/orders", json.dumps({"item": key}), headers)
        response = connection.getresponse()
        body = response.read()
    except (OSError, http.client.HTTPException):
        return orders.note(key, "cut off")
    finally:
        connection.close()
    if response.status == 201:
        outcome = "replayed" if response.getheader("Idempotent-Replayed") else "ran"
        orders.note(key, outcome, json.loads(body)["id"])
    else:
        orders.note(key, str(response.status), wait=float(response.getheader("Retry-After", 1)))


def client():
    while up.wait():
        if key := orders.take():
            post(key)
        else:
            time.sleep(0.05)


def start():
    environment = os.environ | {"PORT": str(port)}
    server = subprocess.Popen([PROGRAM], env=environment, stdout=subprocess.PIPE)
    with server.stdout:
        assert server.stdout.readline(), "the example did not start"
    up.set()
    return server


def wait_until(is_so, fault):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline, f"{fault}: {dict(orders.seen)}"
        time.sleep(0.002)


# Bound but not listening, it keeps the port from other programs while the example is down.
holder = socket.socket()
holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
holder.bind(("127.0.0.1", 0))
port = holder.getsockname()[1]
if sys.platform != "linux":
    holder.close()

orders, up, chance = Orders(), threading.Event(), random.Random(1)
for _ in range(CLIENTS):
    threading.Thread(target=client, daemon=True).start()

server = start()
try:
    for _ in range(KILLS):
        # Each kill meets a server that has opened its connections, and is at work.
        before = len(orders.ids)
        wait_until(lambda before=before: len(orders.ids) > before + CLIENTS, "no order was made")
        time.sleep(chance.uniform(0, 0.1))
        up.clear()
        server.kill()
        assert server.wait() == -signal.SIGKILL, "the example ended by itself"
        server = start()
    with orders.lock:
        orders.closed = True
    wait_until(lambda: len(orders.ids) == orders.made, "some keys never got their order")
    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0, "the example did not shut down gracefully"
finally:
    server.kill()

rows = sql("SELECT item, id FROM orders")
[[begun]] = sql("SELECT last_value FROM orders_id_seq")
states = dict(sql("SELECT body::json ->> 'state', count(*) FROM tower_state WHERE space = 'ledger' GROUP BY 1"))
rolled_back = int(begun) - len(rows)
print(f"{KILLS} kills, {orders.made} keys, {len(rows)} rows, {rolled_back} inserts rolled back")
print(f"answers: {dict(orders.seen)}; records: {states}")

assert sorted(rows) == sorted([key, str(id)] for key, id in orders.ids.items()), (
    "a key has not just the row it was told of"
)
assert states == {"done": str(orders.made)}, "a record is left open"
assert rolled_back and orders.seen["replayed"], "the kills did not fall on both sides of the commit"
