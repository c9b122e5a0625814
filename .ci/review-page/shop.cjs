// An MCP server on the official SDK. It appends each effect to the file that its argument names.
const { appendFileSync } = require("node:fs");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { z } = require("zod");

const server = new McpServer({ name: "shop", version: "1" });
const keys = new Set();

function tool(name, inputSchema, answer = () => "done") {
  server.registerTool(name, { inputSchema }, async (call) => {
    const isNew = !keys.has(call.key);
    if (isNew) appendFileSync(process.argv[2], `${JSON.stringify({ tool: name, ...call })}\n`);
    if (call.key) keys.add(call.key);
    return { content: [{ type: "text", text: answer(isNew) }] };
  });
}

function failAtFirst(isNew) {
  if (isNew) throw new Error("the carrier's connection was reset");
  return "shipped";
}

const order = z.number().int();
tool("issue_refund", { order, cents: z.number().int().min(1).describe("The amount, in cents."), reason: z.string() });
tool("send_mail", { to: z.array(z.string()), subject: z.string(), body: z.string() });
tool("ship", { order, key: z.string() }, failAtFirst);
tool("print_label", { order }, failAtFirst);
server.connect(new StdioServerTransport());
