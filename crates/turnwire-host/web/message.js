// A run of text chunks. It is kept in parts, so that a new chunk redraws only the last of them.

import { el } from "./dom.js";
import { markdown } from "./rich.js";

const SOFT_PART = 4000;
const HARD_PART = 32000;

class Part {
  element = el("div", "part");
  /** What has come since the last drawing, as plain text. */
  #plain = el("span", "plain");
  #asked = 0;
  text = "";

  constructor() {
    this.element.append(this.#plain);
  }

  /** @param {string} text */
  add(text) {
    this.text += text;
    this.#plain.append(text);
  }

  job() {
    this.#asked = this.text.length;
    return { markdown: this.text };
  }

  /** @param {import("./rich.js").Step[] | null} steps */
  show(steps) {
    if (!steps) return;
    this.#plain.textContent = this.text.slice(this.#asked);
    this.element.replaceChildren(markdown(steps));
    const last = this.element.lastElementChild;
    (last instanceof HTMLParagraphElement ? last : this.element).append(this.#plain);
  }
}

export class Message {
  element = el("div", "prose");
  /** @type {Part | undefined} */
  #part;
  #renderer;

  /** @param {import("./rich.js").Renderer} renderer */
  constructor(renderer) {
    this.#renderer = renderer;
  }

  /** @param {string} text */
  add(text) {
    let rest = text;
    while (rest) {
      const part = this.#part ?? this.#begin();
      const cut = cutIn(part.text, rest);
      part.add(rest.slice(0, cut));
      this.#renderer.want(part);
      if (cut === undefined) return;
      rest = rest.slice(cut);
      this.#part = undefined;
      if (isInCode(part.text)) this.#begin().text = "```\n";
    }
  }

  #begin() {
    this.#part = new Part();
    this.element.append(this.#part.element);
    return this.#part;
  }
}

/**
 * Where in `more` a part should end: between paragraphs if it can, and anywhere if it must.
 * @param {string} text @param {string} more
 */
function cutIn(text, more) {
  const room = Math.max(HARD_PART - text.length, 1);
  const gap = more.indexOf("\n\n", Math.max(SOFT_PART - text.length, 0));
  if (
    gap >= 0 &&
    gap < room &&
    !/^\s/.test(more.slice(gap + 2)) &&
    !isInCode(text + more.slice(0, gap))
  )
    return gap + 2;
  if (more.length <= room) return undefined;
  const isInPair = (more.codePointAt(room - 1) ?? 0) > 0xffff;
  return more.lastIndexOf("\n", room) + 1 || room + Number(isInPair);
}

/** @param {string} text */
function isInCode(text) {
  return (text.match(/^ {0,3}```/gm) ?? []).length % 2 === 1;
}
