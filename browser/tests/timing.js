// For the benchmark: how long the page takes to show the end of a session of that many updates.

import { siteTest, turnEnd } from "./site.js";

siteTest("timing", async (site) => {
  const count = Number(process.argv[2]);
  await site.begin("long", [{ count }]);
  await site.command("log", "long", "--wait");
  const page = await site.visit("long");
  await turnEnd(page);
  await page.locator(".message p", { hasText: `n${count - 1}` }).waitFor();
  const seconds = (await page.evaluate(() => performance.now())) / 1000;
  console.log(JSON.stringify({ seconds }));
});
