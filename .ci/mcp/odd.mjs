// For odd.py: writes what the TypeScript client makes of each case to a file.
import fs from "node:fs";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [file, output, way, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "check", version: "1" });
await client.connect(new StdioClientTransport({ command, args, stderr: "ignore" }));
const list = () => client.listTools(undefined, { cacheMode: "refresh" });
if (way === "gateway") await list();
const results = {};
for (const { name, arguments: given } of JSON.parse(fs.readFileSync(file))) {
  try {
    if (way === "direct") {
      await client.getPrompt({ name });
      await list();
    }
    results[name] = await client.callTool({ name, arguments: given });
  } catch (error) {
    results[name] = String(error);
  }
}
await client.close();
fs.writeFileSync(output, JSON.stringify(results, (_, it) => (typeof it === "string" ? it.toWellFormed() : it)));
