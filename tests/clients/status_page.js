// Opens the status page in Chromium in both colour schemes, and prints what it shows.
// Arguments: the browser's path, the page's URL, and a directory for screenshots.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [executablePath, url, directory] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath,
  chromiumSandbox: process.getuid() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});
const backgrounds = new Set();
for (const colorScheme of ["light", "dark"]) {
  const page = await browser.newPage({ colorScheme, viewport: { width: 1100, height: 700 } });
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(url);
  assert.deepEqual(requests, [url]);
  assert.equal(await page.locator("script, img, i").count(), 0);
  backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  // The watch's answers are in view without scrolling.
  for (const answer of ["#protection", "#health"]) {
    const box = await page.locator(`${answer} .big`).boundingBox();
    assert.ok(box.y + box.height < page.viewportSize().height, answer);
  }
  // Each chart draws both kinds of finding.
  for (const chart of ["#hour", "#rules"]) {
    for (const kind of ["refused", "audited"]) {
      assert.ok(await page.locator(`${chart} .bar.${kind}:visible`).count(), `${chart} ${kind}`);
    }
  }
  await page.screenshot({ path: `${directory}/status-${colorScheme}.png`, fullPage: true });
  console.log(await page.innerText("main"));
  await page.setViewportSize({ width: 380, height: 700 });
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
}
assert.equal(backgrounds.size, 2);
await browser.close();
