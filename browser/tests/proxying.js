import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { test } from "node:test";
import { button, Site } from "./site.js";

/** A site behind a proxy that strips the first part of each path, as nginx's `proxy_pass` does. */
async function proxiedSite(context, { passesHost, passesUpgrade }) {
  const site = new Site();
  context.after(() => site.end());
  await site.start();
  const { host, port } = new URL(site.url);
  const pathOf = (asked) => asked.url.replace(/^\/\w+/, "");
  const headersOf = (asked) => ({ ...asked.headers, ...(passesHost ? {} : { host }) });
  const proxy = createServer((asked, response) => {
    if (!/^\/\w+\//.test(asked.url)) return response.writeHead(404).end();
    const { upgrade, connection, ...headers } = headersOf(asked);
    const onward = request(site.url + pathOf(asked), { method: asked.method, headers });
    onward.on("response", (it) => it.pipe(response.writeHead(it.statusCode, it.headers)));
    asked.pipe(onward.on("error", () => response.destroy()));
  });
  if (passesUpgrade)
    proxy.on("upgrade", (asked, near) => {
      const far = connect(Number(port), "127.0.0.1");
      const lines = Object.entries(headersOf(asked)).map((header) => `${header.join(": ")}\r\n`);
      far.write(`GET ${pathOf(asked)} HTTP/1.1\r\n${lines.join("")}\r\n`);
      near.on("error", () => far.destroy()).pipe(far);
      far.on("error", () => near.destroy()).pipe(near);
    });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  context.after(() => proxy.close());
  const origin = `http://127.0.0.1:${proxy.address().port}`;
  const { stdout } = await site.command("token", "create", "--link", `${origin}/tw`);
  return { site, origin, page: await site.open(stdout.trim()) };
}

test("the page works under a prefix, and keeps its token from other prefixes", async (context) => {
  const habits = { passesHost: true, passesUpgrade: true };
  const { site, origin, page } = await proxiedSite(context, habits);
  await page.getByText("No sessions yet").waitFor();
  const other = await site.openTab(page.context(), `${origin}/other/`);
  await other.getByLabel("paste a token").waitFor();
  await button(page, "Sign out").click();
  await page.getByText("Signed out, here and on the host").waitFor();
  assert.deepEqual(site.faults, []);
});

test("the page says how to mend a proxy that rewrites Host", async (context) => {
  const { origin, page } = await proxiedSite(context, { passesHost: false, passesUpgrade: true });
  await page.getByText(`--origin ${origin}`).waitFor();
});

test("the page names a proxy that passes on no WebSocket", async (context) => {
  const { page } = await proxiedSite(context, { passesHost: true, passesUpgrade: false });
  await page.getByText("a proxy drops the Upgrade header").waitFor();
});
