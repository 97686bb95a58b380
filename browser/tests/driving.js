import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { button, said, shownWords, siteTest, turnEnd } from "./site.js";

siteTest("a turn shows as it happens, with its Markdown, thoughts, plan and diff", async (site) => {
  const diff = { type: "diff", path: "/a.txt", oldText: "same\nold\n", newText: "same\nnew\n" };
  const call = { toolCallId: "edit", title: "Edit a.txt", status: "in_progress", content: [diff] };
  await site.begin("work", [
    said("Hmm", "agent_thought_chunk"),
    {
      update: {
        sessionUpdate: "plan",
        entries: [{ content: "Edit", status: "pending", priority: "low" }],
      },
    },
    { update: { sessionUpdate: "tool_call", ...call } },
    said("It is **bo"),
    { until: "go" },
    said("ld**"),
    { update: { sessionUpdate: "tool_call_update", toolCallId: "edit", status: "completed" } },
  ]);
  const page = await site.visit("work");
  await page.locator(".message", { hasText: "It is **bo" }).waitFor();
  await page.locator("#running", { hasText: "Running" }).waitFor();
  assert.equal(await page.locator(".tool .status").innerText(), "in progress");
  writeFileSync(join(site.cwd, "go"), "");
  await turnEnd(page);
  assert.equal(await page.locator(".message strong").innerText(), "bold");
  assert.equal(await page.locator(".tool .status").innerText(), "completed");
  assert.equal(await page.locator(".diff .added").textContent(), "+new\n");
  assert.equal(await page.locator(".plan li").innerText(), "Edit");
  assert.equal(await page.locator(".thought .prose").isVisible(), false);
  assert.equal(await page.locator(".ending rect.tool-span").count(), 1);
});

siteTest(
  "a waiting session comes first, is counted in the title, and can be approved",
  async (site) => {
    await site.begin("asking", "write notes.txt");
    await site.begin("later", "hello");
    const page = await site.open(await site.link());
    await page.waitForFunction(() => document.title.startsWith("(1) Answer needed"));
    assert.deepEqual(await page.locator("#sessions .name").allInnerTexts(), ["asking", "later"]);
    await page.getByRole("link", { name: "asking" }).click();
    await page.locator(".question").waitFor();
    assert.equal(existsSync(join(site.cwd, "notes.txt")), false);
    await page.locator(".question .primary").click();
    await turnEnd(page);
    assert.equal(existsSync(join(site.cwd, "notes.txt")), true);
    assert.equal(await page.locator(".question").count(), 0);
    await page.waitForFunction(() => document.title === "asking · turnwire");
  },
);

siteTest("a new session takes a prompt, and its turn can be cancelled", async (site) => {
  const page = await site.open(await site.link());
  await button(page, "New session").click();
  await page.getByLabel("Directory").fill("missing");
  await button(page, "Start").click();
  assert.match(await page.getByRole("alert").innerText(), /missing/);
  await page.getByLabel("Directory").fill(".");
  await page.getByLabel("Name").fill("fresh");
  await button(page, "Start").click();
  await page.getByLabel("Prompt").fill("stream 100000 16 50");
  await button(page, "Send").click();
  await page.locator(".message", { hasText: "0000000001" }).waitFor();
  await button(page, "Cancel turn").click();
  await turnEnd(page, "cancelled");
  assert.equal(await page.getByLabel("Prompt").inputValue(), "");
  assert.deepEqual(await page.locator(".prompt").allInnerTexts(), ["stream 100000 16 50"]);
  assert.deepEqual(
    (await site.rows("ls")).map(({ name, cwd }) => [name, cwd]),
    [["fresh", site.cwd]],
  );
});

siteTest("the keyboard alone makes a session, prompts and approves", async (site) => {
  const page = await site.open(await site.link());
  const tabTo = async (target) => {
    await target.waitFor();
    for (let presses = 0; presses < 30; presses++) {
      if (await target.evaluate((element) => element === document.activeElement)) return;
      await page.keyboard.press("Tab");
    }
    assert.fail(`Tab never reaches ${target}`);
  };
  await tabTo(button(page, "New session"));
  await page.keyboard.press("Enter");
  await tabTo(page.getByLabel("Name"));
  await page.keyboard.type("keys\n");
  await tabTo(page.getByLabel("Prompt"));
  await page.keyboard.type("write notes.txt\n");
  await tabTo(page.locator(".question .primary"));
  await page.keyboard.press("Enter");
  await turnEnd(page);
  assert.equal(existsSync(join(site.cwd, "notes.txt")), true);
  await tabTo(page.getByRole("link", { name: "keys" }));
});

siteTest(
  "a change of session shows only that session, and keeps each one's draft",
  async (site) => {
    await site.begin("first", [said("one")]);
    await site.begin("second", [said("two")]);
    const page = await site.visit("first");
    await page.getByLabel("Prompt").fill("a draft");
    for (const [name, text, draft] of [
      ["second", "two", ""],
      ["first", "one", "a draft"],
    ]) {
      await page.getByRole("link", { name }).click();
      await page.locator(".message", { hasText: text }).waitFor();
      assert.deepEqual(await shownWords(page), [text]);
      assert.equal(await page.getByLabel("Prompt").inputValue(), draft);
    }
  },
);

siteTest("a tool call that its turn left open is not shown as running", async (site) => {
  const update = { sessionUpdate: "tool_call", toolCallId: "a", status: "in_progress" };
  await site.begin("left", [{ update }]);
  const page = await site.visit("left");
  await turnEnd(page);
  assert.equal(await page.locator(".tool .status").innerText(), "unfinished");
});

siteTest("a session that is deleted loses its controls", async (site) => {
  await site.begin("doomed", "write notes.txt");
  const page = await site.visit("doomed");
  await page.locator(".question").waitFor();
  await site.command("rm", "doomed");
  await page.locator("#problem", { hasText: "deleted" }).waitFor();
  assert.equal(await page.locator(".question, #running:visible, #composer:visible").count(), 0);
});

siteTest("a reused tool call id brings nothing of the earlier call to a request", async (site) => {
  const call = { toolCallId: "same", title: "Read a.txt", status: "completed" };
  const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }];
  await site.begin("reusing", [
    { update: { sessionUpdate: "tool_call", ...call } },
    { update: { sessionUpdate: "tool_call", toolCallId: "open", title: "Edit b.txt" } },
    { ask: { toolCall: { toolCallId: "open" }, options } },
    { ask: { toolCall: { toolCallId: "same" }, options } },
  ]);
  const page = await site.visit("reusing");
  const first = page.locator(".question", { hasText: "Edit b.txt" });
  await first.getByRole("button", { name: "Yes" }).click();
  await first.waitFor({ state: "detached" });
  assert.equal(await page.locator(".question h3").textContent(), "");
});
