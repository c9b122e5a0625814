// Usage: drive.cjs EXAMPLES_FOLDER CHROMIUM SCREENSHOT_FOLDER
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { createServer } = require("node:http");
const { createInterface } = require("node:readline");
const { chromium } = require("playwright-core");

const [examples, executablePath, folder] = process.argv.slice(2);
const SCREENS = { phone: { width: 375, height: 700 }, laptop: { width: 1280, height: 720 } };

async function screenshots(page, name) {
  for (const [screen, size] of Object.entries(SCREENS)) {
    await page.setViewportSize(size);
    const width = await page.evaluate(() => document.documentElement.scrollWidth);
    assert.ok(width <= size.width, `${name} scrolls sideways on a ${screen}`);
    await page.screenshot({ path: `${folder}/${name}-${screen}.png`, fullPage: true });
  }
}

// Another origin on this machine, in a browser that is signed in.
async function refusesAnotherOrigin(context, queue, action) {
  const site = createServer((_, response) => {
    response.setHeader("content-type", "text/html");
    response.end(`<iframe src="${queue}"></iframe>
      <form method="post" action="${action}"><button name="verdict" value="approve">Go</button></form>`);
  }).listen(0, "127.0.0.1");
  await once(site, "listening");
  site.unref();
  const page = await context.newPage();
  await page.goto(`http://127.0.0.1:${site.address().port}/`);
  assert.equal(await page.frames()[1].locator("article").count(), 0, "the queue was framed");
  await page.getByRole("button").click();
  await page.getByText("nothing was decided").waitFor();
  await page.close();
}

async function signIn(browser, nextLine) {
  const [, url, username, password] = (await nextLine()).match(/Open (\S+) as (\S+), .* (\S+)$/);
  const context = await browser.newContext({ httpCredentials: { username, password } });
  return { url, username, context, page: await context.newPage() };
}

async function decide({ url, username, context, page }, nextLine) {
  const card = (order) => page.locator("article", { hasText: `order ${order}` });
  const press = (name, scope = page) => scope.getByRole("button", { name, exact: true }).click();
  const follow = (name, scope = page) => scope.getByRole("link", { name, exact: true }).click();

  for (const entrance of [`${url}/`, url]) {
    await page.goto(entrance);
    assert.equal(page.url(), `${url}/queue`);
  }
  assert.equal(await page.locator("article").count(), 4);
  await screenshots(page, "queue");
  const action = await card(1001).locator("form").evaluate((form) => form.action);
  await refusesAnotherOrigin(context, page.url(), action);

  await press("Approve", card(1001));
  assert.equal(await nextLine(), "order 1001: refunded 2499 cents");

  await follow("Review", card(1002));
  await press("Approve");
  assert.equal(await nextLine(), "order 1002: refunded 48000 cents");

  await follow("Review", card(1003));
  await follow("Edit");
  const editor = page.getByLabel("New arguments");
  const original = await editor.inputValue();
  await editor.fill(original.replace("125000", '"ten dollars"'));
  await press("Approve with changes");
  assert.match(await page.getByRole("alert").innerText(), /ten dollars.*expected u64/);
  await screenshots(page, "edit");
  await editor.fill(original.replace("125000", "1000"));
  await press("Approve with changes");
  assert.equal(await nextLine(), "order 1003: refunded 1000 cents");

  await follow("Review", card(1004));
  const shown = await page.locator("pre").innerText();
  assert.ok(shown.includes("<script>document.title = 'ran'</script> Only \\u202e00.099"), shown);
  assert.equal(await page.locator("script").count(), 0);
  await screenshots(page, "request");
  await page.getByLabel("Reason to deny").fill("No such order");
  await press("Deny");
  assert.match(await nextLine(), /^order 1004: DENIED: .*No such order/);

  await page.getByText("Nothing is waiting.").waitFor();
  await follow("History");
  await card(1001).waitFor();
  const verdicts = await page.locator(".badge:last-child").allTextContents();
  assert.deepEqual(verdicts, ["denied", "edited", "approved", "approved"]);
  assert.equal(await page.locator("dd", { hasText: username }).count(), 4);
  await page.emulateMedia({ colorScheme: "dark" });
  await screenshots(page, "history");
}

async function settle({ url, page }, nextLine) {
  const card = (order) => page.locator("article", { hasText: `"order": ${order}` });
  const press = (name, order) => card(order).getByRole("button", { name }).click();
  for (let order = 0; order < 2; order++) assert.match(await nextLine(), /is in doubt$/);
  await page.goto(url);
  await screenshots(page, "doubts");

  await card(1001).getByLabel("Its result").fill('"parcel 77"');
  await press("It happened", 1001);
  assert.match(await nextLine(), /^order 1001: REPLAYED.* parcel 77$/);
  await press("It did not", 1002);
  assert.equal(await nextLine(), "order 1002: shipped");
  await page.getByText("Nothing is here.").waitFor();
}

async function drive(browser, example, script) {
  // The time limit ends the output, and so any wait for a line that never comes.
  const options = { stdio: ["ignore", "pipe", "inherit"], timeout: 240_000 };
  const server = spawn(`${examples}/${example}`, options);
  const lines = createInterface({ input: server.stdout })[Symbol.asyncIterator]();
  const nextLine = async () => (await lines.next()).value;
  try {
    await script(await signIn(browser, nextLine), nextLine);
  } finally {
    server.kill();
  }
}

async function main() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking"];
  const browser = await chromium.launch({ executablePath, args });
  try {
    await drive(browser, "review_page", decide);
    await drive(browser, "settle_doubt", settle);
    console.log("Chromium approved, edited, denied and settled, and saw a script as text.");
  } finally {
    await browser.close();
  }
}

main();
