const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { chromium } = require("playwright-core");

const { CHROMIUM, OUT } = process.env;
const SCREENS = { phone: { width: 375, height: 700 }, laptop: { width: 1280, height: 720 } };
// A browser trusts loopback as it does TLS. Under this name for it, it sends no `Sec-Fetch-Site`.
const PROXY_HOST = "ops.test";

function launch() {
  const quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"];
  const args = [...quiet, `--host-resolver-rules=MAP ${PROXY_HOST} 127.0.0.1`];
  return chromium.launch({ executablePath: CHROMIUM, args });
}

// A person's own browser, and what they do with it.
async function signIn(browser, username, password) {
  const context = await browser.newContext({ httpCredentials: { username, password } });
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  const isAboutToReload = () => !!document.querySelector("[http-equiv=refresh]") && performance.now() > 2500;
  // A click that met a list's reload would be lost.
  const click = (role) => async (name, scope = page) => {
    const target = scope.getByRole(role, { name, exact: true });
    await target.waitFor();
    if (await page.evaluate(isAboutToReload).catch(() => true)) await page.reload();
    await target.click();
  };
  return {
    context,
    page,
    press: click("button"),
    follow: click("link"),
    card: (hasText) => page.locator("article", { hasText }),
    sees: (text) => page.getByText(text).first().waitFor(),
  };
}

// Of a copy in a tab of its own where the page is a list, which might reload in the middle.
async function screenshots(shown, name) {
  let page = shown;
  const pause = shown.getByRole("link", { name: "Pause updates" });
  if (await shown.getByRole("heading", { level: 1 }).waitFor().then(() => pause.count())) {
    page = await shown.context().newPage();
    await page.goto(new URL(await pause.getAttribute("href"), shown.url()).href);
    await page.getByText("Resume updates").evaluate((link) => (link.textContent = "Pause updates"));
  }
  await page.emulateMedia({ colorScheme: name.endsWith("dark") ? "dark" : "light" });
  for (const [screen, size] of Object.entries(SCREENS)) {
    await page.setViewportSize(size);
    const width = await page.evaluate(() => (scrollTo(0, 0), document.documentElement.scrollWidth));
    assert.ok(width <= size.width, `${name} scrolls sideways on a ${screen}`);
    await page.screenshot({ path: `${OUT}/${name}-${screen}.png`, fullPage: true });
  }
  if (page !== shown) await page.close();
}

// Three of the screenshots, side by side.
async function figure(browser, path) {
  const image = (name) => readFileSync(`${OUT}/${name}-phone.png`).toString("base64");
  const images = ["queue", "request", "edit"].map((name) => `<img src="data:image/png;base64,${image(name)}">`);
  const page = await browser.newPage({ viewport: { width: 3 * 375 + 2 * 16, height: 800 } });
  const style = "margin: 0; display: flex; align-items: start; gap: 16px; background: #d9dde4";
  await page.setContent(`<body style="${style}">${images.join("")}`);
  await page.screenshot({ path });
}

module.exports = { PROXY_HOST, launch, signIn, screenshots, figure };
