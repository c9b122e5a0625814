"""Checks which of our crates depend on which, and that the smallest ones stay small."""

import json
import subprocess
import sys

LEDGER = {"classify", "deadline", "state-store"}
LAYERS = {
    "classify": set(),
    "state-store": set(),
    "deadline": {"classify"},
    "breaker": {"classify"},
    "schema": {"classify"},
    "loop-guard": {"classify"},
    "fault-inject": {"classify"},
    "retry-jitter": {"classify", "deadline"},
    "degrade": {"classify", "deadline"},
    "idempotent": LEDGER,
    "approval": LEDGER | {"idempotent"},
    "saga": LEDGER | {"idempotent"},
}
MAY_USE = LAYERS | {"harness": set(LAYERS), "harness-cli": {"harness"}}
HEAVY = ("json", "http", "hyper", "sql", "postgres")


def cargo(command):
    return subprocess.check_output(["cargo", *command.split()], text=True)


faults = []
for package in json.loads(cargo("metadata --no-deps --format-version 1"))["packages"]:
    if package["publish"] == []:
        continue
    allowed = MAY_USE[package["name"].removeprefix("tower-")]
    for it in package["dependencies"]:
        if "path" in it and it["kind"] != "dev" and it["name"].removeprefix("tower-") not in allowed:
            faults.append(f"{package['name']} may not depend on {it['name']}")

for crate in ["tower-deadline", "tower-retry-jitter", "tower-breaker"]:
    tree = cargo(f"tree --quiet --package {crate} --edges no-dev --prefix none")
    for name in {line.split()[0] for line in tree.splitlines()}:
        if any(word in name for word in HEAVY):
            faults.append(f"{crate} compiles {name} by default")

sys.exit("\n".join(faults) or None)
