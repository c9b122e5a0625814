// From a gateway's notice to a named reviewer's decision, and on to the effect.
const assert = require("node:assert/strict");
const { writeFileSync } = require("node:fs");
const { PROXY_HOST, signIn, screenshots } = require("./browser.cjs");
const { TOKENS, openDesk } = require("./desk.cjs");
const { until, start, freePort, newFolder } = require("./processes.cjs");

async function editsALargeRefund(browser, desk, url) {
  const small = { order: 1001, cents: 2499, reason: "The mug arrived in pieces." };
  const large = { order: 1002, cents: 125000, reason: "The parcel was a day late." };
  assert.equal(await desk.call("issue_refund", small), "done");
  assert.match(await desk.call("issue_refund", large), /APPROVAL_PENDING/);
  assert.deepEqual(desk.effects(), [{ tool: "issue_refund", ...small }]);

  const { id, link, ...opened } = await desk.notice("request.opened");
  assert.equal(link, `${url}/request?id=${id}`);
  assert.doesNotMatch(JSON.stringify(opened), /125000|a day late/);

  // Only the browser knows the proxy by its name.
  const api = `${url.replace(PROXY_HOST, "127.0.0.1")}/api/requests/${id}`;
  const bearing = (token) => ({ authorization: `Bearer ${token}` });
  const own = await fetch(`${api}/approve`, { method: "POST", headers: bearing(TOKENS.TOWER_HARNESS_TOKEN) });
  assert.equal(own.status, 401);

  const finance = await signIn(browser, "finance", TOKENS.FINANCE_TOKEN);
  const { page, press, follow, sees } = finance;
  await page.goto(link);
  await follow("Edit");
  // Enter must not approve half an edit.
  await page.getByLabel("cents").fill("3");
  await page.getByLabel("cents").press("Enter");
  await page.getByLabel("cents").fill('"35.00"');
  await press("Approve with changes");
  const field = page.locator(".field", { has: page.getByLabel("cents") });
  assert.match(await field.getByRole("alert").innerText(), /must be of type integer/);
  assert.equal(await page.getByLabel("cents").inputValue(), '"35.00"');
  await screenshots(page, "edit");
  await page.getByLabel("cents").fill("35000");
  await press("Approve with changes");
  await sees("Approved with changes by finance");
  assert.ok(page.url().startsWith(`${url}/queue`), page.url());

  const decided = await desk.notice("request.decided");
  assert.deepEqual([decided.id, decided.verdict, decided.by], [id, "edited", "finance"]);
  assert.match(await desk.call("issue_refund", large), /35000/);
  assert.match(await desk.call("issue_refund", large), /REPLAYED/);
  assert.deepEqual(desk.effects().slice(1), [{ tool: "issue_refund", ...large, cents: 35000 }]);
  assert.deepEqual(new Set(desk.notices.map((notice) => notice.id)), new Set([id]));

  await sees("The call has run.");
  const told = await (await fetch(api, { headers: bearing(TOKENS.ON_CALL_TOKEN) })).json();
  assert.deepEqual([told.decided_by, told.call], ["finance", "done"]);
  return finance;
}

// The page is `tower-harness review`, which has no server and so no tool.
async function sqlite(browser) {
  const address = `127.0.0.1:${await freePort()}`;
  const desk = await openDesk({ url: `http://${address}` });
  await desk.run("review", "--listen", address)(/^Open/);
  await editsALargeRefund(browser, desk, `http://${address}`);
}

// With its defaults, nginx speaks HTTP/1.0 to the page, and puts the page's own address in `Host`.
async function startNginx(port, location, target) {
  const folder = newFolder();
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((it) => `${it}_temp_path ${it};`);
  const server = `server { listen 127.0.0.1:${port}; location ${location} { proxy_pass ${target}; } }`;
  const config = `daemon off; pid pid; events {} http { access_log off; ${paths.join(" ")} ${server} }`;
  writeFileSync(`${folder}/nginx.conf`, config);
  start("nginx", ["-p", folder, "-e", "stderr", "-c", "nginx.conf"]);
  await until("nginx", () => fetch(`http://127.0.0.1:${port}/`).catch(() => null));
}

// The page is the gateway's own.
async function postgres(browser) {
  const [port, stripping, keeping] = [await freePort(), await freePort(), await freePort()];
  const url = `http://${PROXY_HOST}:${stripping}/tools/review`;
  const desk = await openDesk({ store: process.env.POSTGRES_URL, url, port });
  await startNginx(stripping, "/tools/review/", `http://127.0.0.1:${port}/`);
  const { page, press, sees } = await editsALargeRefund(browser, desk, url);

  assert.match(await desk.call("ship", { order: 1003 }), /reset/);
  await page.goto((await desk.notice("doubt.opened")).link);
  await sees("the carrier's connection was reset");
  await screenshots(page, "doubt");
  await press("Send it again");
  await sees("finance had it sent again, and it happened.");
  assert.match(await desk.call("ship", { order: 1003 }), /shipped/);
  assert.equal(desk.effects().filter((effect) => effect.tool === "ship").length, 1);

  await startNginx(keeping, "/tools/review/", `http://127.0.0.1:${port}`);
  for (const proxy of [stripping, keeping]) {
    await page.goto(`http://${PROXY_HOST}:${proxy}/tools/review`);
    assert.equal(page.url(), `http://${PROXY_HOST}:${proxy}/tools/review/queue`);
    assert.equal(await page.locator("header").evaluate((it) => getComputedStyle(it).position), "sticky");
  }
}

module.exports = { sqlite, postgres };
