// Signing in, moving between sessions, and the page's fixed controls.

import { claimsOf, endOnHost, followLink, forget, fragment, keep, storedToken } from "./account.js";
import { byId, say } from "./dom.js";
import { HostLink } from "./link.js";
import { ACP, TURNWIRE } from "./methods.js";
import { Renderer } from "./rich.js";
import { SessionView } from "./session.js";
import { addressOf, showSessions, titleOf } from "./sessions.js";

const SIGN_OUT_RETRY_MS = 2000;

/** Takes all that the token showed off the page. @param {string} reason */
function showGate(reason) {
  byId("app").remove();
  byId("creation").remove();
  byId("offline").hidden = true;
  byId("gate").hidden = false;
  document.title = "turnwire";
  say(byId("gate-reason"), reason);
  byId("gate").onsubmit = (event) => {
    event.preventDefault();
    const box = /** @type {HTMLInputElement} */ (byId("gate-token"));
    keep(box.value.trim(), { isPasted: true });
    location.reload();
  };
}

/** Has the host end a token, however long it is out of reach. @param {string} token */
async function finishSignOut(token) {
  while (!(await endOnHost(token))) {
    const command = `turnwire token revoke ${claimsOf(token).jti}`;
    const advice = `Keep this page open until it answers, or run “${command}” there.`;
    say(byId("gate-reason"), `Signed out here, but the host has not ended the token. ${advice}`);
    await new Promise((resolve) => setTimeout(resolve, SIGN_OUT_RETRY_MS));
  }
  say(byId("gate-reason"), "Signed out, here and on the host.");
}

/** @param {string} token */
function start(token) {
  /** @type {SessionView | undefined} */
  let view;
  /** @type {import("./sessions.js").Listing[]} */
  let sessions = [];
  /** What was typed for each session and not sent. @type {Map<string, string>} */
  const drafts = new Map();
  let listing = Promise.resolve();
  let isListingDue = false;
  const box = /** @type {HTMLTextAreaElement} */ (byId("prompt"));

  const link = new HostLink(token, {
    online({ mayDrive, mayCreate }) {
      byId("app").hidden = false;
      byId("offline").hidden = true;
      byId("new").hidden = !mayCreate;
      byId("rights").textContent = mayDrive ? "" : "View only";
      view?.feed.attach();
      renderer.work();
      refresh();
    },
    offline(advice) {
      byId("offline-advice").textContent = advice;
      byId("offline").hidden = false;
    },
    refused(why) {
      if (storedToken() === token) forget();
      leave(why);
    },
    notified(method, params) {
      if (method === TURNWIRE.heartbeat) refresh();
      else view?.feed.notified(method, params);
    },
  });
  const renderer = new Renderer(link);
  const signedIn = new AbortController();

  /** Ends this tab's use of the token. @param {string} reason */
  function leave(reason) {
    signedIn.abort();
    link.close();
    view?.close();
    view = undefined;
    showGate(reason);
  }

  /** Follows another tab that has signed out, or has signed in anew. */
  function checkToken() {
    const now = storedToken();
    if (now === token) return;
    leave("Signed out.");
    if (now !== null) location.reload();
  }

  /** One listing at a time, and one more if something changed meanwhile. */
  function refresh() {
    if (isListingDue) return;
    isListingDue = true;
    listing = listing.then(async () => {
      isListingDue = false;
      const answer = await link.request(TURNWIRE.list, {}).catch(() => undefined);
      if (!answer) return;
      sessions = answer.sessions;
      draw();
    });
  }

  function draw() {
    const id = fragment().get("session");
    const chosen = sessions.find((session) => session.sessionId === id);
    const waiting = sessions.filter((session) => session.state === "waiting").length;
    showSessions(sessions, id);
    view?.showLostNode(chosen?.state === "unreachable" ? chosen.node : undefined);
    byId("title").textContent = chosen ? titleOf(chosen) : "";
    byId("place").textContent = chosen ? `${chosen.agent} · ${chosen.cwd}` : "";
    document.title = `${waiting > 0 ? `(${waiting}) Answer needed · ` : chosen ? `${titleOf(chosen)} · ` : ""}turnwire`;
  }

  function route() {
    const id = fragment().get("session");
    if (view && view.feed.sessionId === id) return;
    if (view) drafts.set(view.feed.sessionId, box.value);
    view?.close();
    view = id === null ? undefined : new SessionView(link, renderer, id, refresh);
    box.value = drafts.get(id ?? "") ?? "";
    byId("app").classList.toggle("has-session", id !== null);
    if (id !== null) byId("scroller").focus();
    draw();
    refresh();
  }

  /** The words stay in the box until the host has them on disk. */
  async function send() {
    if (!view || box.readOnly || !box.value.trim()) return;
    const sender = view;
    box.readOnly = true;
    const left = new Promise((resolve) => addEventListener("hashchange", resolve, { once: true }));
    const sent = sender.prompt(box.value).then(() => {
      drafts.delete(sender.feed.sessionId);
      if (view === sender) box.value = "";
    });
    await Promise.race([sent, left]).catch((error) => say(byId("problem"), error));
    box.readOnly = false;
  }

  byId("composer").onsubmit = (event) => {
    event.preventDefault();
    send();
  };
  box.onkeydown = (event) => {
    // On a phone, Enter makes a new line.
    if (
      event.key !== "Enter" ||
      event.shiftKey ||
      event.isComposing ||
      matchMedia("(pointer: coarse)").matches
    )
      return;
    event.preventDefault();
    send();
  };
  byId("cancel").onclick = () => view?.cancel();
  byId("mode").onchange = () =>
    view?.setMode(/** @type {HTMLSelectElement} */ (byId("mode")).value);
  byId("leave").onclick = () => {
    const toEnd = forget();
    leave("Signed out.");
    if (toEnd) finishSignOut(toEnd);
  };
  const { signal } = signedIn;
  addEventListener("storage", checkToken, { signal });
  // A page in the back/forward cache, or a frozen tab, may have missed that event.
  addEventListener("pageshow", checkToken, { signal });
  document.addEventListener("visibilitychange", checkToken, { signal });
  addEventListener("beforeunload", (event) => view?.feed.hasUnsent && event.preventDefault());
  addEventListener("hashchange", route, { signal });
  offerCreation(link);
  route();
}

/** @param {HostLink} link */
function offerCreation(link) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("creation"));
  const button = /** @type {HTMLButtonElement} */ (byId("creation-start"));
  /** @param {string} id */
  const value = (id) => /** @type {HTMLInputElement} */ (byId(id)).value.trim();
  byId("new").onclick = () => dialog.showModal();
  byId("creation-close").onclick = () => dialog.close();
  byId("creation-form").onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    say(byId("creation-problem"));
    try {
      const { path } = await link.request(TURNWIRE.directory, { path: value("creation-cwd") });
      const turnwire = { name: value("creation-name") || undefined };
      const { sessionId } = await link.request(ACP.newSession, {
        cwd: path,
        mcpServers: [],
        _meta: { turnwire },
      });
      dialog.close();
      location.hash = addressOf(sessionId);
    } catch (error) {
      say(byId("creation-problem"), error);
    }
    button.disabled = false;
  };
}

addEventListener("hashchange", async () => {
  const before = storedToken();
  const problem = await followLink();
  if (storedToken() !== before) location.reload();
  else if (problem) say(byId("gate-reason"), problem);
});
// A link that no longer works, such as a bookmark, signs nobody out.
const problem = await followLink();
const stored = storedToken();
if (stored) start(stored);
else showGate(problem);
