// Opens the status page in Chromium in both colour schemes, and prints what it shows.
// Arguments: the browser's path, the page's URL, and a directory for screenshots.
import assert from "node:assert/strict";
import { LAPTOP, launch } from "./browser.js";

const [executablePath, url, directory] = process.argv.slice(2);
const browser = await launch(executablePath);
const backgrounds = new Set();
for (const colorScheme of ["light", "dark"]) {
  const page = await browser.newPage({ colorScheme, viewport: LAPTOP });
  const requests = [];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(url);
  assert.deepEqual(new Set(requests), new Set([url, `${url}status.js`]));
  assert.equal(await page.locator("body script, img, i").count(), 0);
  backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
  // The watch's answers and the latest finding are in view without scrolling.
  for (const answer of ["#protection .big", "#health .big", ".finding"]) {
    const box = await page.locator(answer).first().boundingBox();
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
