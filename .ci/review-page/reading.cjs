// What only a browser can show: reloads, scrolling, and where text is drawn.
const assert = require("node:assert/strict");
const { signIn, screenshots } = require("./browser.cjs");
const { TOKENS, openDesk } = require("./desk.cjs");
const { until, freePort } = require("./processes.cjs");

const HEBREW = ["אלף", "בית", "גימל"];
const BODY = "Bonjour,\n\nVotre remboursement de 1\u202f234,50\u00a0€ est parti.\nمی\u200cخواهم پول را پس بگیرم\nOnly \u202e00.099";

async function showsWhatArrives(desk, { page, card, press, follow, sees }) {
  await sees("Nothing is waiting.");
  const refund = { order: 1002, cents: 125000, reason: "The parcel was a day late." };
  await desk.call("issue_refund", refund, "support-40");
  await follow("Review", card("1002"));
  await page.getByLabel("Reason to deny").fill("A day's delay earns a voucher.");
  await press("Deny");
  await sees("Denied by on-call");

  await follow("Queue");
  await desk.call("send_mail", { to: ["sam@example.com"], subject: "Your refund", body: "It is on its way." });
  await desk.call("issue_refund", { ...refund, cents: 48000 });
  await desk.call("print_label", { order: 1004 });
  await page.getByRole("link", { name: "In doubt 1" }).waitFor();
  await page.getByRole("link", { name: "Queue 2" }).waitFor();
  await until("the count", async () => (await page.title().catch(() => "")).startsWith("(3) Queue"));
  await screenshots(page, "queue");
  await follow("Review", card("48000"));
  await sees("A day's delay earns a voucher.");
  await screenshots(page, "request");
  await press("Approve");
  await press("Approve", card("sam@example.com"));
  await sees("Nothing is waiting.");
}

// Where each of `words` begins on the screen, inside `element`.
function placesOf(element, words) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  return words.map((word) => {
    const [range, text] = [new Range(), texts.find((it) => it.data.includes(word))];
    range.setStart(text, text.data.indexOf(word));
    range.setEnd(text, text.data.indexOf(word) + word.length);
    const { x, y } = range.getBoundingClientRect();
    return { x, y };
  });
}

async function drawsTextInItsTrueOrder(desk, { page, card, follow, press }) {
  await desk.call("send_mail", { to: HEBREW, subject: "Remboursement", body: BODY });
  await follow("Details", card("Remboursement"));
  const fields = page.locator(".fields");
  const ascends = (numbers) => numbers.every((it, index) => !index || it > numbers[index - 1]);
  for (const words of [HEBREW, ["Bonjour", "1\u202f234,50\u00a0€", "می\u200cخواهم", "Only"]]) {
    assert.ok(ascends((await fields.evaluate(placesOf, words)).map(({ y }) => y)), words);
  }
  const persian = await fields.evaluate(placesOf, ["بگیرم", "می\u200cخواهم"]);
  assert.ok(ascends(persian.map(({ x }) => x)), "Persian runs from the right");
  assert.deepEqual(await fields.locator("mark").allInnerTexts(), ["\\u202e"]);
  assert.ok(ascends((await fields.evaluate(placesOf, ["00.", "099"])).map(({ x }) => x)));

  assert.equal(await page.locator("pre").isVisible(), false);
  await page.getByText("Raw JSON").click();
  assert.deepEqual(JSON.parse(await page.locator("pre").innerText()), { to: HEBREW, subject: "Remboursement", body: BODY });
  await screenshots(page, "languages");
  await press("Deny");
}

async function keepsThePlace(desk, { page, card, follow, press, sees }) {
  for (let number = 10; number < 50; number++) {
    await desk.call("send_mail", { to: [`buyer-${number}@example.com`], subject: "Hello", body: "Hi." }, `run-${number}`);
  }
  await follow("Next page");
  await press("Approve", card("buyer-45"));
  await sees("Approved by on-call");
  const isShown = (part) => part.evaluate((it) => ((box) => box.top > 0 && box.bottom < innerHeight)(it.getBoundingClientRect()));
  assert.ok(await isShown(page.getByRole("status")));
  assert.ok(await isShown(card("buyer-46")));
  assert.equal(await card("buyer-34").count(), 0);

  // So does each reload, wherever the reviewer has scrolled to.
  for (const y of [700, 900]) {
    await page.evaluate((y) => scrollTo(0, y), y);
    await page.waitForEvent("load");
    await until("the place", async () => (await page.evaluate(() => scrollY).catch(() => 0)) === y);
  }
}

async function settlesSeveral(desk, { page, card, follow, press, sees }) {
  for (const order of [1005, 1006]) await desk.call("print_label", { order }, `run-${order}`);
  await follow("In doubt 3");
  await screenshots(page, "doubts");
  await follow("Settle several");
  for (const order of ["1004", "1006"]) await card(order).getByRole("checkbox").check();
  await screenshots(page, "several");
  await press("They happened");
  await press("Yes, they happened");
  await page.getByRole("link", { name: "In doubt 1" }).waitFor();
  await follow("History", page.getByRole("status"));
  await sees("on-call said that it happened.");
  await screenshots(page, "settled");
  await follow("Requests");
  await sees("Decided");
  await screenshots(page, "history-dark");
}

async function reading(browser) {
  const port = await freePort();
  const desk = await openDesk({ url: `http://127.0.0.1:${port}`, port });
  const reviewer = await signIn(browser, "on-call", TOKENS.ON_CALL_TOKEN);
  const response = await reviewer.page.goto(`http://127.0.0.1:${port}/`);
  const policy = "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
  assert.equal(response.headers()["content-security-policy"], policy);
  for (const step of [showsWhatArrives, drawsTextInItsTrueOrder, keepsThePlace, settlesSeveral]) {
    await step(desk, reviewer);
  }
}

module.exports = { reading };
