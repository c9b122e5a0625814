// Plays coding-script.mjs with the TypeScript client, directly and through the gateway.
import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { promisify } from "node:util";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { script } from "./coding-script.mjs";

// Each session starts afresh in the same folder, so that paths in results agree.
const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "coding-session-")));
process.on("exit", () => fs.rmSync(folder, { recursive: true, force: true }));
const [repo, memory] = [`${folder}/repo`, `${folder}/memory.jsonl`];
const steps = script(repo);
assert.equal(steps.length, 200);

// `init` withholds these, so commits get the same hashes only if its entry passes them on.
const signature = {};
for (const role of ["AUTHOR", "COMMITTER"]) {
  signature[`GIT_${role}_NAME`] = "A Tester";
  signature[`GIT_${role}_EMAIL`] = "tester@example.com";
  signature[`GIT_${role}_DATE`] = "1700000000 +0000";
}
const servers = {
  files: { command: "mcp-server-filesystem", args: [repo] },
  git: { command: "mcp-server-git", args: ["--repository", repo], env: signature },
  memory: { command: "mcp-server-memory", env: { MEMORY_FILE_PATH: memory } },
  tests: { command: "python", args: [process.argv[2]] },
};
for (const server of [servers.files, servers.memory]) {
  server.command = `${import.meta.dirname}/node_modules/.bin/${server.command}`;
}

const git = (...args) => execFileSync("git", args, { cwd: repo, env: { ...process.env, ...signature }, encoding: "utf8" });
const program = async (...args) => (await promisify(execFile)(process.env.GATEWAY, args, { cwd: folder })).stdout;
const text = (result) => result.content.map((block) => block.text).join("\n");

function reset() {
  for (const name of fs.readdirSync(folder)) fs.rmSync(`${folder}/${name}`, { recursive: true });
  fs.mkdirSync(repo);
  git("init", "--quiet", "--initial-branch", "main");
  git("-c", "commit.gpgsign=false", "commit", "--quiet", "--allow-empty", "--message", "Begin");
}

function state() {
  const names = fs.readdirSync(repo, { recursive: true }).filter((name) => !name.startsWith(".git"));
  const files = names.filter((name) => fs.statSync(`${repo}/${name}`).isFile()).sort();
  return {
    files: files.map((name) => [name, fs.readFileSync(`${repo}/${name}`, "utf8")]),
    commits: git("log", "--all", "--format=%H %D %s").trim().split("\n"),
    memory: fs.readFileSync(memory, "utf8"),
  };
}

/** Plays the script on the servers of a client's configuration. `attend` gives each call's result. */
async function play(entries, _meta, attend) {
  const owners = {};
  const connect = async (entry) => {
    const client = new Client({ name: "check", version: "1" });
    await client.connect(new StdioClientTransport({ ...entry, stderr: "ignore" }));
    return client;
  };
  const clients = await Promise.all(Object.values(entries).map(connect));
  const results = [];
  for (const { tool, args } of steps) {
    // A server that is slow to start joins the gateway's list later.
    for (let tries = 0; !owners[tool]; tries++) {
      assert.ok(tries < 1200, `nobody offers ${tool}`);
      if (tries) await new Promise((resolve) => setTimeout(resolve, 100));
      for (const client of clients) for (const { name } of (await client.listTools()).tools) owners[name] = client;
    }
    results.push(await attend(owners[tool].callTool({ name: tool, arguments: args, _meta })));
  }
  await Promise.all(clients.map((client) => client.close()));
  return results;
}

let approvals = 0;
/** Approves whatever waits, as an operator would, until the call is answered. */
async function approving(call) {
  const pause = () => new Promise((resolve) => setTimeout(resolve, 20));
  for (;;) {
    // The client's own time limit ends this.
    const result = await Promise.race([call, pause()]);
    if (result) return result;
    for (const line of (await program("approvals", "list", "--json")).split("\n").filter(Boolean)) {
      await program("approvals", "approve", JSON.parse(line).id, "--by", "check");
      approvals += 1;
    }
  }
}

reset();
const direct = await play(servers, undefined, (call) => call);
const expected = state();
assert.equal(expected.commits.length, 16);
steps.forEach(({ tool, fails, shows }, index) => {
  const where = `call ${index}, ${tool}: ${text(direct[index])}`;
  assert.equal(Boolean(direct[index].isError), Boolean(fails), where);
  assert.ok(text(direct[index]).includes(shows ?? ""), where);
});

for (const run of [undefined, "session-1"]) {
  reset();
  approvals = 0;
  fs.writeFileSync(`${folder}/servers.json`, JSON.stringify({ mcpServers: servers }));
  const entries = JSON.parse(await program("init", "--client", "claude-desktop", "servers.json")).mcpServers;
  const policy = fs.readFileSync(`${folder}/harness.toml`, "utf8");
  for (const name of Object.keys(servers)) assert.ok(policy.includes(`[servers.${name}]`), `init left out ${name}`);
  assert.ok(!policy.includes("tester@example.com"));

  const results = await play(entries, run && { "tower-harness/run": run }, approving);
  results.forEach((result, index) => {
    const where = `call ${index}, ${steps[index].tool}: ${text(result)}`;
    assert.equal(Boolean(result.isError), Boolean(direct[index].isError), where);
    if (result.isError) {
      // The gateway adds a code and a next step to a tool's own error.
      assert.ok(text(result).includes(text(direct[index])), where);
    } else {
      assert.deepEqual([result.content, result.structuredContent], [direct[index].content, direct[index].structuredContent], where);
    }
  });
  assert.deepEqual(state(), expected);
  const writes = steps.filter(({ tool }) => policy.includes(`[tools.${tool}]\neffect = "write"`));
  assert.ok(writes.length > 100);
  assert.equal(approvals, writes.length);
  console.log(`${run ? "with" : "without"} a run id: ${results.length} calls, ${approvals} approvals, all as without the gateway`);
}
