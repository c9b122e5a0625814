// Starts programs and servers, and stops them all again.
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { mkdtempSync, rmSync } = require("node:fs");
const { createServer } = require("node:http");
const { tmpdir } = require("node:os");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");

const stops = [];
const atEnd = (stop) => stops.push(stop);

async function stopAll() {
  while (stops.length) await stops.pop()();
}

async function until(what, find) {
  for (let tries = 0; tries < 600; tries++) {
    const found = await find();
    if (found) return found;
    await sleep(100);
  }
  assert.fail(`waited a minute for ${what}`);
}

// Gives a function that takes the first line of its output that matches, once there is one.
function start(program, words, options = {}) {
  const child = spawn(program, words, { stdio: ["ignore", "pipe", "pipe"], timeout: 600_000, ...options });
  const [lines, ended] = [[], once(child, "exit")];
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => lines.push(line));
  }
  atEnd(() => (child.kill(), ended));
  return (pattern) =>
    until(`${pattern} from ${program}`, () => {
      const index = lines.findIndex((line) => pattern.test(line));
      assert.ok(index >= 0 || child.exitCode === null, `${program} ended:\n${lines.join("\n")}`);
      return index >= 0 && lines.splice(index, 1)[0].match(pattern);
    });
}

async function serve(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  atEnd(() => (server.close(), server.closeAllConnections()));
  return server.address().port;
}

// For a server whose address has to be in a policy before it starts.
async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

function newFolder() {
  const folder = mkdtempSync(`${tmpdir()}/review-page-`);
  atEnd(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

module.exports = { atEnd, stopAll, until, start, serve, freePort, newFolder };
