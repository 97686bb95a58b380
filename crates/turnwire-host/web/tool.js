// A tool call: its title and status, and folded under them what it does.

import { el, list, text, visible } from "./dom.js";
import { diffLines } from "./rich.js";

const MAX_OUTPUT = 20000;
const STATUSES = ["pending", "in_progress", "completed", "failed"];

export class Tool {
  element = el("details", "tool");
  /** @type {Record<string, any>} */
  fields = {};
  #summary = el("summary");
  #body = el("div", "body");
  #isStale = true;
  #renderer;

  /** @param {import("./rich.js").Renderer} renderer */
  constructor(renderer) {
    this.#renderer = renderer;
    this.element.append(this.#summary, this.#body);
    this.element.addEventListener("toggle", () => this.#fill());
  }

  /** @param {Record<string, any>} fields */
  merge(fields) {
    const hadDiff = this.#hasDiff();
    for (const [name, value] of Object.entries(fields))
      if (value !== null) this.fields[name] = value;
    const status = STATUSES.includes(this.fields.status) ? this.fields.status : "pending";
    const title = el("span", "name", text(this.fields.title) || "Tool call");
    this.#summary.replaceChildren(title, el("span", `status ${status}`, status.replace("_", " ")));
    if (!hadDiff && this.#hasDiff()) this.element.open = true;
    this.#isStale ||= "content" in fields || "rawInput" in fields;
    this.#fill();
  }

  #hasDiff() {
    return list(this.fields.content).some((item) => item.type === "diff");
  }

  #fill() {
    if (!this.element.open || !this.#isStale) return;
    this.#isStale = false;
    this.#body.replaceChildren(...toolDetails(this.fields, this.#renderer, MAX_OUTPUT));
  }
}

/**
 * @param {Record<string, any>} fields
 * @param {import("./rich.js").Renderer} renderer
 * @param {number} limit On the characters of each text.
 */
export function toolDetails(fields, renderer, limit) {
  const content = list(fields.content);
  /** @param {string} all */
  const block = (all) =>
    all &&
    el(
      "pre",
      "",
      all.length > limit
        ? `${all.slice(0, limit)}\n… and ${all.length - limit} more characters`
        : all,
    );
  const diffs = content.filter((item) => item.type === "diff").map((item) => diff(item, renderer));
  const given = fields.rawInput ?? {};
  const input = Object.entries(typeof given === "object" ? given : { input: given }).flatMap(
    ([name, value]) => [
      el("p", "path", name),
      block(visible(value) || JSON.stringify(value, null, 2)),
    ],
  );
  const texts = content.map((item) => block(visible(item.content?.text)));
  const places = list(fields.locations).map((place) => el("p", "path", visible(place.path)));
  const parts = [...(diffs.length > 0 ? diffs : input.length > 0 ? input : places), ...texts];
  return parts.filter((part) => part instanceof Node);
}

/** @param {Record<string, any>} item @param {import("./rich.js").Renderer} renderer */
function diff(item, renderer) {
  const [oldText, newText] = [text(item.oldText), text(item.newText)];
  const lines = el("pre", "diff", "…");
  renderer.want({
    job: () => ({ oldText, newText }),
    show: (shown) =>
      lines.replaceChildren(
        ...(shown
          ? diffLines(shown)
          : [
              el("span", "hunk", "Too large to compare. It becomes:"),
              el("div", "", visible(newText)),
            ]),
      ),
  });
  return el("div", "", el("p", "path", visible(item.path)), lines);
}
