// The pages of the two examples.
const assert = require("node:assert/strict");
const { signIn, screenshots } = require("./browser.cjs");
const { start, serve } = require("./processes.cjs");

async function open(browser, example) {
  const line = start(`${process.env.PROGRAMS}/examples/${example}`, []);
  const [, url, username, password] = await line(/Open (\S+) as (\S+), .* (\S+)$/);
  return { url, line, ...(await signIn(browser, username, password)) };
}

// Another origin on this machine, in a browser that is signed in.
async function refusesAnotherOrigin(context, queue, action) {
  const port = await serve((_, response) => {
    response.setHeader("content-type", "text/html");
    response.end(`<iframe src="${queue}"></iframe>
      <form method="post" action="${action}"><button name="verdict" value="approve">Go</button></form>`);
  });
  const page = await context.newPage();
  await page.goto(`http://127.0.0.1:${port}/`);
  assert.equal(await page.frames()[1].locator("article").count(), 0, "the queue was framed");
  await page.getByRole("button").click();
  await page.getByText("nothing was decided").waitFor();
  await page.close();
}

async function review_page(browser) {
  const { url, line, context, page, card, press, follow, sees } = await open(browser, "review_page");
  for (const entrance of [`${url}/`, url]) {
    await page.goto(entrance);
    assert.equal(page.url(), `${url}/queue`);
  }
  const action = await card("order 1001").locator("form").getAttribute("action");
  await refusesAnotherOrigin(context, page.url(), `${url}/${action}`);

  await press("Approve", card("order 1001"));
  await line(/^order 1001: refunded 2499 cents$/);

  await follow("Review", card("order 1002"));
  await press("Approve");
  await line(/^order 1002: refunded 48000 cents$/);

  await follow("Review", card("order 1003"));
  await follow("Edit");
  await follow("Edit as JSON");
  const editor = page.getByLabel("New arguments");
  const original = await editor.inputValue();
  await editor.fill(original.replace("125000", '"ten dollars"'));
  await press("Approve with changes");
  assert.match(await page.getByRole("alert").innerText(), /ten dollars.*expected u64/);
  await editor.fill(original.replace("125000", "1000"));
  await press("Approve with changes");
  await line(/^order 1003: refunded 1000 cents$/);

  await follow("Review", card("order 1004"));
  const shown = await page.locator(".fields").innerText();
  assert.ok(shown.includes("<script>document.title = 'ran'</script> Only \\u202e00.099"), shown);
  assert.equal(await page.locator("script").count(), 0);
  await page.getByLabel("Reason to deny").fill("No such order");
  await press("Deny");
  await line(/^order 1004: DENIED: .*No such order/);

  await sees("Nothing is waiting.");
  await page.goto(`${url}/history?paused=yes`);
  const verdicts = await page.locator(".badge").allTextContents();
  assert.deepEqual(verdicts, ["denied", "edited", "approved", "approved"]);
  assert.equal(await page.locator(".decision", { hasText: "by on-call" }).count(), 4);
}

async function settle_doubt(browser) {
  const { url, line, page, card, press, follow, sees } = await open(browser, "settle_doubt");
  for (const order of [1001, 1002]) await line(new RegExp(`^order ${order} is in doubt$`));
  await page.goto(url);

  await follow("Settle", card("1001"));
  await page.getByLabel("Its result").fill('"parcel 77"');
  await press("It happened");
  await line(/^order 1001: REPLAYED.* parcel 77$/);
  await follow("Settle", card("1002"));
  await press("It did not");
  await sees("it then happens twice");
  await screenshots(page, "confirm");
  await press("Yes, it did not happen");
  await line(/^order 1002: shipped$/);
  await sees("Nothing is in doubt.");
}

module.exports = { review_page, settle_doubt };
