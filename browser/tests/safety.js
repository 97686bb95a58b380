import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { button, said, siteTest, turnEnd } from "./site.js";

siteTest("a view token sees a waiting request, and no controls", async (site) => {
  await site.begin("work", "write notes.txt");
  const page = await site.visit("work", "--scope", "view");
  await page.getByText("Permission needed").waitFor();
  const controls = page.locator(":is(button, select, input, textarea):visible");
  assert.deepEqual(await controls.allInnerTexts(), ["Sign out"]);
});

siteTest("an expired token gets the sign-in notice, which takes a good one", async (site) => {
  const link = await site.link("--scope", "view", "--ttl", "1s");
  while ((await site.rows("token", "ls"))[0].state !== "expired") await sleep(200);
  const page = await site.open(link);
  await page.getByText("This token is expired").waitFor();
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  await page.getByLabel("paste a token").fill((await site.command("token", "create")).stdout);
  await button(page, "Connect").click();
  await page.getByText("No sessions yet").waitFor();
});

siteTest(
  "a link comes with a QR code, and its secret leaves the address and is in no URL",
  async (site) => {
    await site.begin("work", [said("Hello")]);
    const { stdout, stderr } = await site.command(
      "token",
      "create",
      "--link",
      site.url,
      "--session",
      "work",
    );
    assert.match(stdout, new RegExp(`^${site.url}/#code=v4\\.public\\.[\\w.-]+&session=\\S+\n$`));
    assert.match(stderr, /^.*works once.*\n([ ▀▄█]{29,}\n){15,}$/);
    assert.equal(stderr.split("█▀▀▀▀▀█").length > 3, true, "it has three corner marks");
    const page = await site.open(stdout.trim());
    await turnEnd(page);
    assert.match(page.url(), /\/#session=[\w-]+$/);
    assert.ok(site.urls.some((url) => url.endsWith("/acp")));
    assert.deepEqual(
      site.urls.filter((url) => url.includes("v4.public")),
      [],
    );
    await button(page, "Sign out").click();
    await page.getByLabel("paste a token").waitFor();
  },
);

siteTest("the policy allows nothing unsafe, and no framing", async (site) => {
  const policy = (await fetch(site.url)).headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'/);
  assert.match(policy, /frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe-|\*|http/);
});

siteTest("markup, scripts and links from an agent stay text", async (site) => {
  const markup = `<img src=/x onerror=reportFault(1)><script>reportFault(2)</script><a href="javascript:reportFault(3)">x</a>`;
  const elsewhere = site.url.replace("127.0.0.1", "localhost");
  const links = `[a](javascript:reportFault(4)) [b](JaVaScRiPt:x) <javascript:x> [c](data:text/html,x) [d](/x) ![e](${elsewhere}/e.png)`;
  const content = [
    { type: "diff", path: markup, oldText: "", newText: markup },
    { type: "content", content: { type: "text", text: markup } },
  ];
  const toolCall = { toolCallId: "call", title: markup, content };
  await site.begin(markup, [
    said(`${markup}\n\n${links}`),
    said(markup, "agent_thought_chunk"),
    { update: { sessionUpdate: "session_info_update", title: markup } },
    {
      update: {
        sessionUpdate: "plan",
        entries: [{ content: markup, status: "pending", priority: "low" }],
      },
    },
    { update: { sessionUpdate: "tool_call", ...toolCall } },
    { ask: { toolCall, options: [{ optionId: "yes", name: markup, kind: "allow_once" }] } },
  ]);
  const page = await site.visit("onerror");
  await page.locator(".message a").waitFor();
  const places = [
    "#title",
    "#sessions .name",
    ".message",
    ".thought p",
    ".plan li",
    ".tool .name",
    ".tool .path",
    ".tool .added",
    ".tool .body > pre",
    ".question h3",
    ".question .added",
    ".question button",
  ];
  for (const place of places) {
    assert.ok((await page.locator(place).textContent()).includes(markup), place);
  }
  assert.equal(await page.locator("body :is(img, script)").count(), 0);
  const live = await page
    .locator("#scroller a, #dock a")
    .evaluateAll((all) => all.map((link) => link.href));
  assert.deepEqual(live, [`${elsewhere}/e.png`]);
  await page.locator(".question button").click();
  await turnEnd(page);
  assert.equal(await page.locator(".chapter > .note").textContent(), `Permission: ${markup}`);
});

siteTest("updates of the wrong shape leave the rest of a transcript readable", async (site) => {
  const odd = { toString: 1 };
  await site.begin("work", [
    { update: { ...said(odd).update, messageId: odd } },
    { update: { sessionUpdate: "agent_message_chunk", content: null } },
    {
      update: {
        sessionUpdate: "tool_call",
        toolCallId: odd,
        title: odd,
        content: [null, 1, { type: "diff" }],
        locations: 1,
      },
    },
    { update: { sessionUpdate: "plan", entries: [null, { content: odd }] } },
    { update: { sessionUpdate: "from_the_future" } },
    said("Still here"),
  ]);
  const page = await site.visit("work");
  await turnEnd(page);
  assert.equal(await page.locator(".message").last().innerText(), "Still here");
});

siteTest("a double tap answers one request, and a request hides no character", async (site) => {
  const options = [{ optionId: "yes", name: "Allow", kind: "allow_once" }];
  const ask = (toolCallId, command) => ({
    ask: { toolCall: { toolCallId, title: "Run", rawInput: { command } }, options },
  });
  await site.begin("taps", [
    ask("first", "true"),
    ask("second", `# note\rrm \u202ex${"\nmore".repeat(60)}`),
  ]);
  const page = await site.visit("taps");
  const allow = page.locator(".question .primary");
  await allow.click({ trial: true });
  // In the page, so that the second tap is as quick on a slow machine.
  const isHit = await allow.evaluate(async (first) => {
    const appeared = new Promise((resolve) => {
      const questions = document.getElementById("questions");
      const look = () => questions.textContent.includes("note") && resolve();
      new MutationObserver(look).observe(questions, { childList: true });
    });
    first.click();
    await appeared;
    const second = document.querySelector(".question .primary");
    second.scrollIntoView();
    const { x, y, width, height } = second.getBoundingClientRect();
    return document.elementFromPoint(x + width / 2, y + height / 2) === second;
  });
  assert.equal(isHit, false);
  assert.match(await page.locator(".question pre").textContent(), /^# note␍rm \ufffdx\n/);
  const clipped = (body) => body.scrollHeight - body.clientHeight;
  assert.equal(await page.locator(".question .body").evaluate(clipped), 0);
  await allow.click();
  await page.locator(".question").waitFor({ state: "detached" });
});
