// Run by .ci/checks/review-page, which sets the environment. Arguments may name the parts to run.
const { launch, figure } = require("./browser.cjs");
const { stopAll } = require("./processes.cjs");

const PARTS = {
  ...require("./refunds.cjs"),
  ...require("./reading.cjs"),
  ...require("./examples.cjs"),
};

async function main() {
  const named = process.argv.slice(2).filter((word) => word !== "--figure");
  const browser = await launch();
  try {
    for (const name of named.length ? named : Object.keys(PARTS)) {
      await PARTS[name](browser);
      for (const context of browser.contexts()) await context.close();
      await stopAll();
      console.log(`${name}: ok`);
    }
    if (process.argv.includes("--figure")) await figure(browser, "docs/review-page.png");
  } finally {
    await stopAll();
    await browser.close();
  }
}

main();
