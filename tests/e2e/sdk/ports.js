// Opens each preview URL in one browser. From the last, it calls each of the URLs in CALLS, and prints the outcomes.
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [`--host-resolver-rules=MAP * 127.0.0.1:${process.env.PORT}`],
});
const page = await browser.newPage();
for (const url of process.argv.slice(2)) await page.goto(url);
const outcomes = [];
for (const url of process.env.CALLS.split(" ")) {
  const options = { method: "PUT", credentials: "include", headers: { "X-Custom": "1" } };
  const call = ([url, options]) => fetch(url, options).then((answer) => answer.text(), () => "blocked");
  outcomes.push(await page.evaluate(call, [url, options]));
}
await browser.close();
console.log(JSON.stringify(outcomes));
