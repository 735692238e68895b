// Keeps one tab on the status page. Each line that it prints is something for the test to do.
// Arguments: the browser's path and the page's URL. The page's password is "sesame".
import assert from "node:assert/strict";
import { LAPTOP, launch } from "./browser.js";

const [executablePath, url] = process.argv.slice(2);
const browser = await launch(executablePath);
const httpCredentials = { username: "anyone", password: "sesame" };
const page = await browser.newPage({ viewport: LAPTOP, httpCredentials });
const errors = [];
page.on("pageerror", (error) => errors.push(error));

const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
async function after(step, selector, text) {
  console.log(step);
  await shows(selector, text);
}
const selected = () => page.evaluate(() => getSelection().toString().trim());

await page.goto(url);
await shows("#health", "Healthy");
await after("refuse", ".finding", "realtime.t19");
await page.getByRole("link", { name: "create-object" }).first().click();
await shows("#filter", "rule create-object");
await page.evaluate(() => {
  window.isSameDocument = true;
});

// The reader opens the notes, scrolls down and selects a statement.
await page.locator("#watch summary").click();
const statement = page.locator(".finding pre", { hasText: "realtime.t10 " });
await statement.selectText();
await statement.evaluate((node) => node.scrollIntoView({ block: "center" }));
const before = await statement.boundingBox();
await after("refuse others", ".finding", "realtime.newer");
assert.ok(Math.abs((await statement.boundingBox()).y - before.y) < 2, "the scroll position");
assert.equal(await page.locator(".finding", { hasText: "write-rows" }).count(), 0);
await after("repeat the selected one", ".finding:first-of-type", "2 times");

await after("damage", "#health", "Damaged");
await after("repair", "#health", "Healthy");
assert.equal(await page.locator("#watch details[open]").count(), 1);
await after("stop Postgres", "#server", "Not answering");
await shows("#health", "Unknown");
assert.ok(await page.locator("#lost").isHidden());

await after("freeze the guard", "#lost", "Lost contact with the guard");
console.log("thaw the guard");
await page.locator("#lost").waitFor({ state: "hidden" });
await after("stop the guard", "#lost", "Lost contact with the guard");
assert.equal((await page.locator("#lost").boundingBox()).y, 0, "the warning is in view");
assert.match(await page.title(), /^Lost contact/);

assert.equal(await selected(), "create table realtime.t10 ()");
assert.ok(await page.evaluate(() => window.isSameDocument));
assert.deepEqual(errors, []);
await browser.close();
