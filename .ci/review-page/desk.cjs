// A gateway in front of the shop, an agent on the official client, and a receiver of notices.
const { randomBytes } = require("node:crypto");
const { readFileSync, writeFileSync } = require("node:fs");
const { text } = require("node:stream/consumers");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
const { Webhook } = require("standardwebhooks");
const { atEnd, until, start, serve, newFolder } = require("./processes.cjs");

const secret = () => randomBytes(24).toString("base64");
const TOKENS = { TOWER_HARNESS_TOKEN: secret(), FINANCE_TOKEN: secret(), ON_CALL_TOKEN: secret() };
const NOTICE_SECRET = `whsec_${secret()}`;

const policy = ({ store, url, receiver, effects }) => `
store.url = "${store}"
approval.wait = "0s"

[review]
url = "${url}"
token_env = { finance = "FINANCE_TOKEN", on-call = "ON_CALL_TOKEN" }

[[notify]]
url = "http://127.0.0.1:${receiver}/"
secret_env = "NOTICE_SECRET"

[servers.shop]
command = "${process.execPath}"
args = ["${__dirname}/shop.cjs", "${effects}"]
env.NODE_PATH = "\${NODE_PATH}"

[tools.issue_refund]
effect = "write"
risk = "review"
rules = [{ when = "args.cents < 5000", risk = "auto" }]
identity = ["order"]
free_text = ["reason"]

[tools.send_mail]
effect = "write"
risk = "confirm"
identity = ["to", "subject"]

[tools.ship]
effect = "write"
risk = "auto"
identity = ["order"]
key_argument = "key"

[tools.print_label]
effect = "write"
risk = "auto"
identity = ["order"]
`;

// `url` is the page's public address. With a `port`, the gateway serves the page itself.
async function openDesk({ store = "sqlite:harness.db", url, port }) {
  const [cwd, notices] = [newFolder(), []];
  const receiver = await serve(async (request, response) => {
    // This throws for a notice whose signature is wrong, which ends the check.
    notices.push(new Webhook(NOTICE_SECRET).verify(await text(request), request.headers));
    response.end();
  });
  const effects = `${cwd}/effects`;
  writeFileSync(effects, "");
  writeFileSync(`${cwd}/harness.toml`, policy({ store, url, receiver, effects }));

  const env = { ...process.env, ...TOKENS, NOTICE_SECRET };
  const run = (...words) => start(`${process.env.PROGRAMS}/tower-harness`, words, { cwd, env });
  const review = port ? ["--review", `127.0.0.1:${port}`] : [];
  const [, mcp] = await run("gateway", "--listen", "127.0.0.1:0", ...review)(/Serving MCP at (\S+)/);
  const client = new Client({ name: "agent", version: "1" });
  const headers = { authorization: `Bearer ${TOKENS.TOWER_HARNESS_TOKEN}` };
  await client.connect(new StreamableHTTPClientTransport(new URL(mcp), { requestInit: { headers } }));
  atEnd(() => client.close());

  return {
    run,
    async call(name, given, run = "support-41") {
      const result = await client.callTool({ name, arguments: given, _meta: { "tower-harness/run": run } });
      return result.content.map((block) => block.text).join("\n");
    },
    effects: () => readFileSync(effects, "utf8").split("\n").filter(Boolean).map((line) => JSON.parse(line)),
    notices,
    notice: (type) => until(`the notice ${type}`, () => notices.find((notice) => notice.type === type)),
  };
}

module.exports = { TOKENS, openDesk };
