// Markdown and diffs, which the host works out: it sends a list of steps, never HTML.

import { el, visible } from "./dom.js";
import { TURNWIRE } from "./methods.js";

const TAGS = new Set(
  "p h1 h2 h3 h4 h5 h6 blockquote pre code ul ol li em strong del a br hr table thead tr th td".split(
    " ",
  ),
);
const MAX_DEPTH = 40;
const BATCH_CHARACTERS = 200000;
const BATCH_JOBS = 50;

/** @typedef {string | null | {tag: string, href?: string, start?: number}} Step Text, a close or an open. */
/** @typedef {{job: () => object, show: (answer: any) => void}} Wish */

export class Renderer {
  /** @type {Set<Wish>} */
  #wishes = new Set();
  #isBusy = false;
  #link;

  /** @param {import("./link.js").HostLink} link */
  constructor(link) {
    this.#link = link;
  }

  /** @param {Wish} wish Asking again before it is sent costs nothing. */
  want(wish) {
    this.#wishes.add(wish);
    if (!this.#isBusy) queueMicrotask(() => this.work());
  }

  /** One request at a time, the latest wishes first, since those are on screen. */
  async work() {
    if (this.#isBusy) return;
    this.#isBusy = true;
    while (this.#wishes.size > 0 && this.#link.isOnline) {
      const [batch, jobs] = [/** @type {Wish[]} */ ([]), /** @type {object[]} */ ([])];
      let size = 0;
      for (const wish of [...this.#wishes].reverse()) {
        if (size > BATCH_CHARACTERS || batch.length >= BATCH_JOBS) break;
        this.#wishes.delete(wish);
        batch.push(wish);
        jobs.push(wish.job());
        size += JSON.stringify(jobs.at(-1)).length;
      }
      try {
        const { results } = await this.#link.request(TURNWIRE.render, { jobs });
        for (const [index, wish] of batch.entries()) wish.show(results[index]);
      } catch {
        // After a refusal the plain text stays; after a broken link they are asked for again.
        if (!this.#link.isOnline) for (const wish of batch) this.#wishes.add(wish);
      }
    }
    this.#isBusy = false;
  }
}

/** @param {Step[]} steps */
export function markdown(steps) {
  const root = document.createDocumentFragment();
  /** @type {ParentNode[]} */
  const open = [root];
  for (const step of steps) {
    const parent = open.at(-1) ?? root;
    if (typeof step === "string") parent.append(step);
    else if (step === null) open.pop();
    else
      open.push(
        open.length < MAX_DEPTH && TAGS.has(step.tag) ? parent.appendChild(element(step)) : parent,
      );
  }
  return root;
}

/** @param {{tag: string, href?: string, start?: number}} step */
function element({ tag, href, start }) {
  const made = document.createElement(tag);
  if (made instanceof HTMLAnchorElement && href)
    Object.assign(made, { href, title: href, target: "_blank", rel: "noopener noreferrer" });
  if (made instanceof HTMLOListElement && start !== undefined) made.start = start;
  return made;
}

/** @param {string[]} lines Each starts with `+`, `-`, a space, `@` or a backslash. */
export function diffLines(lines) {
  /** @type {Record<string, string>} */
  const classes = { "+": "added", "-": "removed", "@": "hunk" };
  return lines.map((line) => el("span", classes[line.charAt(0)] ?? "", `${visible(line)}\n`));
}
