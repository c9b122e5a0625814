"""Fails if a scenario that the fixture passes directly does not pass through the gateway."""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import fixture
from processes import TOOLS, gateway, listening

SUITE = TOOLS / "node_modules/@modelcontextprotocol/conformance"
NEW, OLD = "2026-07-28", "2025-11-25"
EFFECTS = {"reads": 'effect = "read"', "writes": 'effect = "write"\nscope = "call"'}


def run_suite(url, version):
    """For each scenario, the checks that passed and those that did not."""
    with tempfile.TemporaryDirectory() as results:
        command = ["node", SUITE / "dist/index.js", "server", "--url", url, "--requirements", version]
        subprocess.run([*command, "--output-dir", results], capture_output=True, timeout=600)
        passed, failed = defaultdict(set), defaultdict(list)
        for file in Path(results).glob("*/checks.json"):
            scenario = re.sub(r"^server-|-\d{4}-\d\d-.*", "", file.parent.name)
            for check in json.loads(file.read_text()):
                if check["status"] == "SUCCESS":
                    passed[scenario].add(check["id"])
                elif check["status"] in ("FAILURE", "WARNING"):
                    failed[scenario].append(f"{check['id']}: {check.get('errorMessage')}")
        return {name for name in passed if name not in failed}, failed


def through_gateway(server, version, rules):
    # The suite repeats its calls, which must not count as a loop.
    tools = "".join(f'[tools.{name}]\n{rules}\nrisk = "auto"\npolled = true\n' for name in fixture.TOOLS)
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "harness.toml")
        policy.write_text(f"[servers.fixture]\n{server}\n{tools}")
        with gateway(policy) as url, listening("node", TOOLS / "bearer.mjs", url) as proxy:
            return run_suite(proxy, version)


def required(version):
    listed = (SUITE / f"requirements/{version}.yaml").read_text().split("\nserver:")[1].split("\nclient:")[0]
    return set(re.findall(r"^  - (\S+)", listed, re.MULTILINE))


def main():
    sound = True
    child = f"command = {json.dumps(sys.executable)}\nargs = [{json.dumps(fixture.__file__)}]"
    with listening(sys.executable, fixture.__file__, "--http") as url:
        for version, servers in {
            NEW: {f"{NEW} over HTTP": f'url = "{url}"'},
            OLD: {
                f"{OLD} over HTTP": f'url = "{url}"\nprotocol = "{OLD}"',
                f"{NEW} over stdio": f'{child}\nprotocol = "{NEW}"',
            },
        }.items():
            direct, failed = run_suite(url, version)
            # A fixture that failed a scenario would excuse the gateway from it.
            excused = {name: failed.get(name) for name in required(version) - direct}
            assert not excused, f"the fixture itself fails {excused}"
            for (upstream, server), (effect, rules) in itertools.product(servers.items(), EFFECTS.items()):
                passed, failed = through_gateway(server, version, rules)
                print(
                    f"client {version}, server {upstream}, {effect}: {len(direct & passed)} of {len(direct)} scenarios"
                )
                for name in sorted(direct - passed):
                    sound = False
                    print(f"  FAILED {name}", *failed.get(name, []), sep="\n    ")
    sys.exit(not sound)


main()
