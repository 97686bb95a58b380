// The list of sessions, with those that wait for an answer first.

import { byId, duration, el } from "./dom.js";

const MAX_ROWS = 300;
const ORDER = ["waiting", "running"];

/** @typedef {{sessionId: string, name: string | null, title: string | null, state: string, agent: string, cwd: string, node?: string, updatedAt: number}} Listing */

/** @param {Listing} session */
export function titleOf(session) {
  return session.name || session.title || "New session";
}

/** @param {string} id */
export function addressOf(id) {
  return `#${new URLSearchParams({ session: id })}`;
}

/** Rows are kept between drawings, so that the keyboard's focus stays. @type {Map<string, HTMLLIElement>} */
let rows = new Map();

/** @param {Listing[]} sessions @param {string | null} chosen */
export function showSessions(sessions, chosen) {
  /** @param {Listing} session */
  const rank = (session) =>
    ORDER.includes(session.state) ? ORDER.indexOf(session.state) : ORDER.length;
  const shown = sessions.toSorted((one, other) => rank(one) - rank(other)).slice(0, MAX_ROWS);
  rows = new Map(shown.map((session) => [session.sessionId, row(session, chosen)]));
  const more =
    sessions.length > shown.length ? `And ${sessions.length - shown.length} older ones.` : "";
  const wanted = [
    ...rows.values(),
    el("li", "note", sessions.length > 0 ? more : "No sessions yet."),
  ];
  const [container, focused] = [byId("sessions"), document.activeElement];
  for (const [index, item] of wanted.entries()) {
    if (container.children[index] !== item)
      container.insertBefore(item, container.children[index] ?? null);
  }
  while (container.children.length > wanted.length) container.lastElementChild?.remove();
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus();
}

/** @param {Listing} session @param {string | null} chosen */
function row(session, chosen) {
  const item = rows.get(session.sessionId) ?? el("li", "", el("a"));
  const link = /** @type {HTMLAnchorElement} */ (item.firstElementChild);
  const age = Date.now() - session.updatedAt;
  const folder = session.cwd.split("/").findLast(Boolean) ?? "/";
  const texts = [
    titleOf(session),
    session.state,
    [session.agent, folder, session.node].filter(Boolean).join(" · "),
    age < 120000 ? "now" : duration(age),
  ];
  link.href = addressOf(session.sessionId);
  link.ariaCurrent = session.sessionId === chosen ? "page" : null;
  if (link.textContent !== texts.join("")) {
    const classes = ["name", `status ${session.state}`, "about", "age"];
    link.replaceChildren(...texts.map((words, index) => el("span", classes[index], words)));
  }
  return item;
}
