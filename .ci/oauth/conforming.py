"""The client that the conformance suite runs: it signs in to the URL that it is given, and lists the tools."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from user import GATEWAY, environment, sign_in

given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
oauth = {key: given[key] for key in ("client_id", "client_secret") if key in given}
if "client-credentials" in os.environ["MCP_CONFORMANCE_SCENARIO"]:
    oauth["grant"] = "client_credentials"

with tempfile.TemporaryDirectory() as folder:
    home = Path(folder)
    keys = "".join(f"oauth.{key} = {json.dumps(value)}\n" for key, value in oauth.items())
    Path(home, "harness.toml").write_text(f'[servers.suite]\nurl = "{sys.argv[1]}"\n{keys}')
    sign_in(home, "suite")
    subprocess.run([GATEWAY, "tools"], cwd=home, env=environment(home), check=True, timeout=60)
