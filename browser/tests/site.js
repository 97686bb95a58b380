// A real `turnwire serve` with a state folder of its own, a proxy that can be cut, and Chromium.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, realpath, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

const BIN = process.env.TURNWIRE_BIN ?? assert.fail("TURNWIRE_BIN must name a built turnwire");
const AGENT = [process.execPath, fileURLToPath(new URL("agent.js", import.meta.url))];

const browser = await chromium.launch({
  executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
  ignoreDefaultArgs: ["--disable-back-forward-cache"],
});
after(() => browser.close());

export const said = (text, sessionUpdate = "agent_message_chunk") => ({
  update: { sessionUpdate, content: { type: "text", text } },
});

/** A test with a site. It also fails on a page error, a CSP violation or a request to another host. */
export function siteTest(name, body) {
  test(name, { timeout: 300000 }, async (context) => {
    const site = new Site();
    context.after(() => site.end());
    await site.start();
    await body(site);
    assert.deepEqual(site.faults, []);
    assert.deepEqual(
      site.urls.filter((url) => new URL(url).origin.replace("ws:", "http:") !== site.url),
      [],
    );
  });
}

export class Site {
  faults = [];
  /** Of every request that a page made. */
  urls = [];
  /** The bytes that pages have got over WebSockets. */
  received = 0;
  #profiles = [];
  #sockets = new Set();
  #isCut = false;
  #proxy = createServer();
  #server;
  #options;

  async start() {
    this.root = await realpath(await mkdtemp(join(tmpdir(), "page-")));
    this.cwd = join(this.root, "project");
    await mkdir(this.cwd);
    const env = { PATH: process.env.PATH, HOME: this.root, TURNWIRE_HOME: join(this.root, "home") };
    this.#options = { cwd: this.cwd, env, maxBuffer: 2 ** 28 };
    this.#server = spawn(
      BIN,
      ["serve", "--listen", "127.0.0.1:0", "--agent", "demo"],
      this.#options,
    );
    const [greeting] = await once(createInterface({ input: this.#server.stderr }), "line");
    const port = greeting.match(/127\.0\.0\.1:(\d+)/)?.[1] ?? assert.fail(greeting);
    this.#proxy.on("connection", (near) => this.#relay(near, Number(port)));
    await once(this.#proxy.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#proxy.address().port}`;
  }

  #relay(near, port) {
    if (this.#isCut) return near.destroy();
    const far = connect(port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      this.#sockets.add(from);
      from.setNoDelay().pipe(to);
      from.on("error", () => to.destroy()).on("close", () => this.#sockets.delete(from));
    }
  }

  cut() {
    this.#isCut = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  mend() {
    this.#isCut = false;
  }

  async end() {
    for (const profile of this.#profiles) await profile.close();
    this.cut();
    this.#proxy.close();
    if (this.#server.kill()) await once(this.#server, "exit");
    for (const { sessionId } of await this.rows("ls"))
      await this.command("stop", "--force", sessionId);
    await rm(this.root, { recursive: true, maxRetries: 5 });
  }

  command(...words) {
    return promisify(execFile)(BIN, words, this.#options);
  }

  async rows(...words) {
    const { stdout } = await this.command(...words, "--json");
    return stdout
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
  }

  /** Starts a turn: of the demo agent for a string, and of the scripted one for a list of steps. */
  async begin(name, prompt) {
    const turn =
      typeof prompt === "string"
        ? [prompt, "--agent", "demo"]
        : [JSON.stringify(prompt), "--", ...AGENT];
    await this.command("run", "--session", name, "--detach", "--approve", "wait", ...turn);
  }

  /** The agent's text in the journal, once the turn has ended. */
  async journalText(name) {
    const updates = (await this.rows("log", name, "--wait")).map((record) => record.payload);
    const chunks = updates.filter((update) => update.sessionUpdate === "agent_message_chunk");
    return chunks.map((chunk) => chunk.content.text).join("");
  }

  async link(...options) {
    return (await this.command("token", "create", "--link", this.url, ...options)).stdout.trim();
  }

  /** Opens a link in a browser profile of its own. */
  async open(link, options = {}) {
    const profile = await browser.newContext(options);
    this.#profiles.push(profile);
    return await this.openTab(profile, link);
  }

  async openTab(profile, link) {
    const page = await profile.newPage();
    page.setDefaultTimeout(60000);
    page.on("pageerror", (error) => this.faults.push(error.stack));
    page.on("request", (request) => this.urls.push(request.url()));
    page.on("websocket", (socket) => {
      this.urls.push(socket.url());
      socket.on("framereceived", ({ payload }) => {
        this.received += payload.length;
      });
    });
    await page.exposeFunction("reportFault", (fault) => this.faults.push(fault));
    await page.addInitScript(() =>
      addEventListener("securitypolicyviolation", (event) =>
        reportFault(`${event.violatedDirective}: ${event.blockedURI}`),
      ),
    );
    await page.goto(link);
    return page;
  }

  /** Opens the page with a new token, and chooses a session from its list. */
  async visit(name, ...tokenOptions) {
    const page = await this.open(await this.link(...tokenOptions));
    await page.getByRole("link", { name }).click();
    return page;
  }
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });

export const turnEnd = (page, verdict = "Done") =>
  page.locator(".ending", { hasText: verdict }).waitFor();

export const words = (text) => text.split(/\s+/).filter(Boolean);

export const shownWords = async (page) =>
  words((await page.locator(".message").allInnerTexts()).join(" "));
