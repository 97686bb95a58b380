// A turn at a glance: its updates over time, its tool calls, and its waits for permission.

import { duration, el } from "./dom.js";
import { hasEnded, toolCallKey } from "./state.js";

const BINS = 100;

/**
 * What a timeline needs of a record. A span has an `id`, and ends with a mark that `ends` it.
 * @typedef {{offset: number, ts: number, type: "start" | "update" | "tool" | "wait", id?: string | number, ends?: boolean}} Mark
 */

/** @param {import("./state.js").JournalRecord} record @returns {Mark | undefined} */
export function markOf({ offset, ts, kind, payload, sessionId }) {
  if (kind === "turn_started") return { offset, ts, type: "start" };
  if (kind === "request_opened" || kind === "request_resolved") {
    return { offset, ts, type: "wait", id: payload.request, ends: kind === "request_resolved" };
  }
  if (kind !== "session_update") return undefined;
  if (payload?.toolCallId === undefined) return { offset, ts, type: "update" };
  return {
    offset,
    ts,
    type: "tool",
    id: toolCallKey(sessionId, payload),
    ends: hasEnded(payload),
  };
}

/**
 * The turn that is running at an offset, as far back as it is loaded.
 * @param {Mark[]} all @param {number} offset @param {number} end The time at that offset.
 */
export function timeline(all, offset, end) {
  const last = all.findLastIndex((mark) => mark.offset <= offset);
  let first = last;
  while (first > 0 && all[first]?.type !== "start") first--;
  const marks = all.slice(Math.max(first, 0), last + 1);
  const start = marks[0]?.ts ?? end;
  /** @param {number} ts */
  const x = (ts) =>
    Math.min(Math.max(((ts - start) / Math.max(end - start, 1)) * BINS, 0), BINS - 1);

  const bins = new Array(BINS).fill(0);
  /** @type {Map<string, {type: string, from: number, to?: number}>} */
  const spans = new Map();
  for (const { ts, type, id, ends } of marks) {
    if (type === "update") bins[Math.floor(x(ts))]++;
    if (type !== "tool" && type !== "wait") continue;
    const span = spans.get(type + id) ?? { type, from: ts };
    spans.set(type + id, ends ? { ...span, to: ts } : span);
  }

  const picture = shape("svg", {
    viewBox: `0 0 ${BINS} 22`,
    preserveAspectRatio: "none",
    role: "img",
  });
  const tallest = Math.max(...bins);
  picture.append(shape("rect", { class: "axis", x: 0, y: 12, width: BINS, height: 1 }));
  for (const [bin, count] of bins.entries()) {
    const height = 3 + (9 * count) / tallest;
    if (count > 0)
      picture.append(
        shape("rect", { class: "update", x: bin, y: 12 - height, width: 0.7, height }),
      );
  }
  let [tools, waited] = [0, 0];
  for (const { type, from, to = end } of spans.values()) {
    if (type === "wait" && to === from) continue;
    if (type === "tool") tools++;
    else waited += to - from;
    const width = Math.max(x(to) - x(from), 1);
    picture.append(
      shape("rect", {
        class: `${type}-span`,
        x: x(from),
        y: type === "tool" ? 14.5 : 19,
        width,
        height: 3,
      }),
    );
  }
  const isWhole = marks[0]?.type === "start";
  const legend = [
    el("span", "", `${isWhole ? "" : "last "}${duration(end - start)}`),
    tools > 0 && el("span", "key tool-span", tools === 1 ? "1 tool call" : `${tools} tool calls`),
    waited > 0 && el("span", "key wait-span", `waited ${duration(waited)}`),
  ];
  picture.setAttribute("aria-label", "The turn's updates, tool calls and waits over time");
  return { isWhole, picture, legend };
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  return made;
}
