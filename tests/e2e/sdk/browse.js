// Runs inside a sandbox. Reads 20 pages of Python's manual in Chromium, by following each one's link to the next.
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage();
await page.goto(`${process.env.SITE}/tutorial/index.html`);
for (let read = 1; read < 20; read++) {
  await page.goto(await page.locator("link[rel=next]").evaluate((link) => link.href));
}
await browser.close();
