// Drives the gateway of clients.py with the TypeScript client.
import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [gateway, policy, url, token] = process.argv.slice(2);
const transports = {
  stdio: () => new StdioClientTransport({ command: gateway, args: ["gateway", "--policy", policy] }),
  http: (run) => {
    const headers = { Authorization: `Bearer ${token}`, "Tower-Harness-Run": run };
    return new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
  },
};

for (const [transport, version] of [
  ["stdio", "2025-06-18"],
  ["stdio", "2026-07-28"],
  ["http", "2025-11-25"],
  ["http", "2026-07-28"],
]) {
  const run = `typescript-${transport}-${version}`;
  const protocol = version < "2026" ? { supportedProtocolVersions: [version] } : { versionNegotiation: { mode: { pin: version } } };
  const client = new Client({ name: "check", version: "1" }, { capabilities: { elicitation: {} }, ...protocol });
  let questions = 0;
  client.setRequestHandler("elicitation/create", () => {
    questions += 1;
    return { action: "accept", content: { confirm: true, name: "a name" } };
  });
  await client.connect(transports[transport](run));
  assert.equal(client.getNegotiatedProtocolVersion(), version);
  const call = async (name, args, options) => {
    const result = await client.callTool({ name, arguments: args }, options);
    return { ...result, text: result.content.map((block) => block.text ?? "").join("\n") };
  };

  const { tools } = await client.listTools();
  assert.ok(tools.some((tool) => tool.name === "read_text_file" && tool.outputSchema));
  assert.ok((await call("get-tiny-image", {})).content.some((block) => block.type === "image"));
  const progress = [];
  await call("trigger-long-running-operation", { duration: 0.2, steps: 4 }, { onprogress: (it) => progress.push(it.progress) });
  // This client drops the last notification if it reads the result in the same chunk.
  assert.deepEqual(progress.slice(0, 3), [1, 2, 3]);
  assert.match((await call("trigger-elicitation-request", {})).text, /a name/);
  assert.ok((await client.getPrompt({ name: "simple-prompt" })).messages.length);
  assert.ok((await client.readResource({ uri: "demo://resource/dynamic/text/1" })).contents.length);

  // Over stdio these calls name no run, and are protected all the same.
  const file = path.join(path.dirname(policy), "files", run);
  assert.ok(!(await call("write_file", { path: file, content: "first" })).isError);
  assert.equal((await call("read_text_file", { path: file })).text, "first");
  fs.rmSync(file);
  const again = await call("write_file", { content: "first", path: file });
  assert.ok(!again.isError && again._meta["tower-harness/replayed"] && !fs.existsSync(file));
  assert.equal(questions, 2);

  const echoes = [];
  for (let turn = 0; turn < 3; turn++) echoes.push((await call("echo", { message: run })).text);
  assert.deepEqual(echoes.map((text) => text.includes("LOOP_DETECTED")), [false, false, true]);
  await client.close();
  console.log(`${run}: ok`);
}
