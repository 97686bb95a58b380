import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { button, said, shownWords, siteTest, turnEnd, words } from "./site.js";

siteTest(
  "a link lost mid-turn, and then a reload, end with exactly the journal's text",
  async (site) => {
    await site.begin("work", [
      { count: 50 },
      { until: "cut" },
      { count: 60 },
      said("missed "),
      { until: "mended" },
      { count: 70 },
    ]);
    const page = await site.visit("work");
    await page.locator(".message", { hasText: "n49" }).waitFor();
    site.cut();
    await page.getByText("Offline").waitFor();
    writeFileSync(join(site.cwd, "cut"), "");
    while (
      !(await site.rows("log", "work")).some(({ payload }) => payload.content?.text === "missed ")
    );
    assert.equal((await shownWords(page)).length, 50);
    site.mend();
    await page.getByText("Offline").waitFor({ state: "hidden" });
    writeFileSync(join(site.cwd, "mended"), "");
    await turnEnd(page);
    const journal = words(await site.journalText("work"));
    assert.equal(journal.length, 181);
    assert.deepEqual(await shownWords(page), journal);

    await page.reload();
    await turnEnd(page);
    assert.deepEqual(await shownWords(page), journal);
    assert.equal(await page.locator(".prompt").count(), 1);
  },
);

siteTest("an answer and a prompt made offline are sent once the link is back", async (site) => {
  await site.begin("work", "write notes.txt");
  const page = await site.visit("work");
  await page.locator(".question").waitFor();
  site.cut();
  await page.getByText("Offline").waitFor();
  await page.locator(".question .primary").click();
  await page.getByLabel("Prompt").fill("hello");
  await button(page, "Send").click();
  site.mend();
  await page.locator(".ending").nth(1).waitFor();
  assert.equal(existsSync(join(site.cwd, "notes.txt")), true);
  const records = await site.rows("log", "work", "--wait");
  assert.equal(records.filter(({ kind }) => kind === "turn_started").length, 2);
});

siteTest(
  "100,000 updates open at their end, and scroll back in order without a jump",
  async (site) => {
    const count = 100000;
    await site.begin("long", [{ count }]);
    await site.command("log", "long", "--wait");
    const page = await site.visit("long");
    await turnEnd(page);
    const last = page.locator(".message p", { hasText: `n${count - 1}` });
    const { y } = await last.boundingBox();
    assert.ok(y > 0 && y < page.viewportSize().height, `the end is at ${y}`);
    assert.ok(site.received < 1e6, `${site.received} bytes were loaded`);

    for (let round = 0; round < 5; round++) {
      const drift = await page.evaluate(driftWhileLoading);
      assert.ok(drift < 2, `the view jumped ${drift} pixels`);
    }
    const shown = await shownWords(page);
    assert.ok(shown.length > 5000, `${shown.length} are shown`);
    assert.deepEqual(
      shown,
      shown.map((_, index) => `n${count - shown.length + index}`),
    );
  },
);

/** Scrolls to the top. Gives the most that what is there moves, until earlier history is drawn. */
async function driftWhileLoading() {
  const scroller = document.getElementById("scroller");
  const isDrawn = () =>
    [...document.querySelectorAll(".message .plain")].every((plain) => !plain.textContent);
  while (!isDrawn()) await new Promise(requestAnimationFrame);
  const top = document.querySelector(".message");
  scroller.scrollTop = -scroller.scrollHeight;
  const start = top.getBoundingClientRect().top;
  let drift = 0;
  do {
    await new Promise(requestAnimationFrame);
    drift = Math.max(drift, Math.abs(top.getBoundingClientRect().top - start));
  } while (document.querySelector(".message") === top || !isDrawn());
  return drift;
}

/** A place is corrected within a frame, before it is painted. */
const paintedTop = (locator) =>
  locator.evaluate(async (element) => {
    for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
    return element.getBoundingClientRect().top;
  });

siteTest("new text leaves a reader who has scrolled back where they are", async (site) => {
  await site.begin("work", [{ count: 280 }, { until: "go" }, { count: 500 }]);
  const page = await site.visit("work");
  await page.locator(".message p", { hasText: "n279" }).waitFor();
  await page.locator("#scroller").evaluate((scroller) => scroller.scrollBy(0, -300));
  const place = () => paintedTop(page.locator(".message"));
  const before = await place();
  writeFileSync(join(site.cwd, "go"), "");
  await turnEnd(page);
  await page.locator(".message p", { hasText: "n490 " }).waitFor();
  assert.ok(Math.abs((await place()) - before) < 2, `from ${before} to ${await place()}`);
});

siteTest("a thought unfolds downwards from where it was clicked", async (site) => {
  await site.begin("work", [{ count: 250 }, said("line\n".repeat(20), "agent_thought_chunk")]);
  const page = await site.visit("work");
  await page.locator(".thought br").first().waitFor({ state: "attached" });
  await turnEnd(page);
  await page.locator("#running").waitFor({ state: "hidden" });
  const summary = page.getByText("Thinking");
  const before = await paintedTop(summary);
  await summary.click();
  assert.equal(await page.locator(".thought .prose").isVisible(), true);
  assert.ok(Math.abs((await paintedTop(summary)) - before) < 2);
});

siteTest("a code block of many chunks stays whole, at the end and further back", async (site) => {
  const code = [said("```\n"), { count: 700 }, said("```")];
  const call = (id) => ({
    update: { sessionUpdate: "tool_call", toolCallId: `${id}`, title: "Read" },
  });
  await site.begin("end", code);
  await site.begin("back", [...code, ...Array.from({ length: 310 }, (_, id) => call(id))]);
  for (const name of ["end", "back"]) {
    const journal = words((await site.journalText(name)).replaceAll("```", ""));
    const page = await site.visit(name);
    await turnEnd(page);
    await page.locator("#scroller").evaluate((scroller) => scroller.scrollBy(0, -1e6));
    assert.deepEqual(words(await page.locator(".message pre").innerText()), journal);
    assert.equal(await page.locator(".message").count(), 1);
  }
});
