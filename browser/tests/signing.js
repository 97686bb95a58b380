import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { button, said, siteTest, turnEnd } from "./site.js";

const gate = (page) => page.getByLabel("paste a token").waitFor();
const emptyList = (page) => page.getByText("No sessions yet").waitFor();
const newToken = async (site) => (await site.command("token", "create")).stdout.trim();
const tokenStates = async (site) => (await site.rows("token", "ls")).map((token) => token.state);

async function signOutOnHost(page) {
  await button(page, "Sign out").click();
  await page.getByText("Signed out, here and on the host").waitFor();
}

siteTest("a link that may drive works once, and sign out ends its token", async (site) => {
  const link = await site.link();
  const page = await site.open(link);
  await emptyList(page);
  await (await site.open(link)).getByText("This link was used already").waitFor();
  await emptyList(await site.openTab(page.context(), link));

  await signOutOnHost(page);
  assert.deepEqual(await tokenStates(site), ["revoked"]);
  assert.equal(await page.evaluate(() => localStorage.length), 0);
  await page.goto(link);
  await page.getByText("This link was used already").waitFor();
  await page.goto(await site.link());
  await emptyList(page);
});

siteTest("a view link can be shared, and outlasts a sign out", async (site) => {
  const link = await site.link("--scope", "view");
  const page = await site.open(link);
  await button(page, "Sign out").click();
  await gate(page);
  await emptyList(await site.open(link));
  assert.deepEqual(await tokenStates(site), ["valid"]);
});

/** A pasted token stays valid on the host, so only the page can end its other tabs. */
async function visitWithPastedToken(site) {
  await site.begin("work", [said("Hello")]);
  const page = await site.open(site.url);
  await page.getByLabel("paste a token").fill(await newToken(site));
  await button(page, "Connect").click();
  await page.getByRole("link", { name: "work" }).click();
  await turnEnd(page);
  return page;
}

siteTest("sign out ends every tab", async (site) => {
  const page = await visitWithPastedToken(site);
  const other = await site.openTab(page.context(), page.url());
  await turnEnd(other);
  await button(page, "Sign out").click();
  await gate(other);
  assert.equal(await other.locator("#prompt, .message").count(), 0);
  assert.deepEqual(await tokenStates(site), ["valid"]);
});

siteTest("sign out ends a page that Back returns to", async (site) => {
  const page = await visitWithPastedToken(site);
  // Playwright loses track of a page that comes back from the cache, so the page itself reports.
  const other = await site.openTab(page.context(), page.url());
  await page.evaluate(() => {
    addEventListener("pageshow", ({ persisted }) => {
      const hasContent = document.querySelector("#prompt, .message") !== null;
      localStorage.setItem("restored", JSON.stringify({ persisted, hasContent }));
    });
  });
  await page.goto(`${site.url}/health`);
  await button(other, "Sign out").click();
  await gate(other);
  await page.evaluate(() => void setTimeout(() => history.back()));
  let restored = null;
  for (let tries = 0; restored === null && tries < 300; tries++) {
    await sleep(100);
    restored = await other.evaluate(() => localStorage.getItem("restored"));
  }
  assert.deepEqual(JSON.parse(restored), { persisted: true, hasContent: false });
});

siteTest("sign out reaches a host that was out of reach", async (site) => {
  const page = await site.open(await site.link());
  await emptyList(page);
  site.cut();
  await button(page, "Sign out").click();
  const [{ id }] = await site.rows("token", "ls");
  await page.getByText(`turnwire token revoke ${id}`).waitFor();
  site.mend();
  await page.getByText("Signed out, here and on the host").waitFor();
  assert.deepEqual(await tokenStates(site), ["revoked"]);
});

siteTest(
  "a drive token opens no link, but one that is stored works until sign out",
  async (site) => {
    const token = await newToken(site);
    const page = await site.open(`${site.url}/#token=${token}`);
    await page.getByText("Only a view link can hold a token").waitFor();
    await page.evaluate((token) => localStorage.setItem("turnwire-token", token), token);
    await page.reload();
    await emptyList(page);
    await signOutOnHost(page);
    assert.deepEqual(await tokenStates(site), ["revoked"]);
  },
);
