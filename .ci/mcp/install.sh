# Sourced by the MCP checks, from the repository's root. It builds the program and installs Node 22,
# the official SDKs, the reference servers and the conformance suite under target/mcp.

source .ci/setup.sh
export MCP_TOOLS=$PWD/target/mcp
need_gateway

pins=$(cat .ci/mcp/package.json .ci/mcp/requirements.txt)
export PATH=$MCP_TOOLS/python/bin:$MCP_TOOLS/node/bin:$MCP_TOOLS/node/node_modules/.bin:$PATH
if [[ $(cat "$MCP_TOOLS/pins" 2>/dev/null) != "$pins" ]]; then
    rm -rf "$MCP_TOOLS"
    mkdir -p "$MCP_TOOLS"
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$MCP_TOOLS/node" --channel conda-forge nodejs=22
    else
        npm install --silent --prefix "$MCP_TOOLS/node" node@22
    fi
    cp .ci/mcp/package.json "$MCP_TOOLS"
    npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$MCP_TOOLS"
    python3 -m venv "$MCP_TOOLS/python"
    "$MCP_TOOLS/python/bin/pip" install --quiet --disable-pip-version-check -r .ci/mcp/requirements.txt
    echo "$pins" >"$MCP_TOOLS/pins"
    hash -r
fi
# Node looks for packages beside a script.
cp .ci/mcp/*.mjs "$MCP_TOOLS"
