// The open session: its transcript, its questions and its controls.

import { byId, el, list, say, text, visible } from "./dom.js";
import { Feed } from "./feed.js";
import { holdPlace } from "./place.js";
import { timeline } from "./timeline.js";
import { toolDetails } from "./tool.js";
import { Transcript } from "./transcript.js";

/** Longer than a double tap. */
const SETTLING_MILLISECONDS = 700;

export class SessionView {
  #transcript;
  #renderer;
  #changed;
  #releasePlace;
  #earlier = el("p", "note earlier");
  #watcher = new IntersectionObserver(() => this.#loadEarlier(), {
    root: byId("scroller"),
    rootMargin: "2000px 0px",
  });
  #clock = setInterval(() => this.#showRunning(), 1000);
  /** @type {Map<number, HTMLElement>} */
  #questions = new Map();
  /** The keys of the running prompt and of those that wait. @type {string[]} */
  #keys = [];
  #settling = 0;
  /** @type {string | undefined} */
  #lostNode;
  #mayDrive = false;
  #isLive = false;
  #isLoading = false;
  #isClosed = false;

  /**
   * @param {import("./link.js").Link} link @param {import("./rich.js").Renderer} renderer
   * @param {string} id @param {() => void} changed Called when the session's state may have.
   */
  constructor(link, renderer, id, changed) {
    this.#renderer = renderer;
    this.#changed = changed;
    this.#transcript = new Transcript(renderer);
    this.feed = new Feed(link, id, {
      record: (record) => this.#take(record),
      caughtUp: (snapshot, settings) => this.#catchUp(snapshot, settings),
      failed: (error) => this.#lose(error),
    });
    const sheet = el("div", "sheet", this.#earlier, this.#transcript.element);
    byId("scroller").replaceChildren(sheet);
    byId("scroller").scrollTop = 0;
    this.#releasePlace = holdPlace(byId("scroller"), sheet);
    byId("questions").replaceChildren();
    for (const part of ["problem", "running", "composer", "mode"]) byId(part).hidden = true;
    if (link.isOnline) this.feed.attach();
  }

  close() {
    this.#isClosed = true;
    clearInterval(this.#clock);
    this.#releasePlace();
    this.#watcher.disconnect();
    this.feed.close();
  }

  /** @param {string} words */
  async prompt(words) {
    const key = crypto.getRandomValues(new BigUint64Array(2)).join("-");
    this.#showNotice();
    byId("scroller").scrollTop = 0;
    await this.feed.send("_turnwire/prompt", { key, prompt: [{ type: "text", text: words }] });
  }

  /** A page that is ahead of the cluster's copy only waits, so the listing must tell it. @param {string} [node] */
  showLostNode(node) {
    if (node === this.#lostNode) return;
    this.#lostNode = node;
    this.#showNotice();
  }

  #showNotice() {
    const node = this.#lostNode;
    say(byId("problem"), node && `Node ${node} is unreachable, so this history may be behind.`);
  }

  cancel() {
    this.#act("_turnwire/cancel", { keys: this.#keys.slice(0, 1) });
  }

  /** @param {string} modeId */
  setMode(modeId) {
    this.#act("session/set_mode", { modeId });
  }

  /** @param {string} method @param {object} params */
  #act(method, params) {
    this.feed.send(method, params).catch((error) => this.#report(error));
  }

  /** @param {unknown} error */
  #report(error) {
    if (!this.#isClosed) say(byId("problem"), error);
  }

  /** The session is gone or cannot be read, so nothing can be sent to it. @param {unknown} error */
  #lose(error) {
    if (this.#isClosed) return;
    for (const request of [...this.#questions.keys()]) this.#settle(request);
    for (const part of ["running", "composer", "mode"]) byId(part).hidden = true;
    this.#keys = [];
    this.#report(error);
  }

  /** @param {import("./transcript.js").JournalRecord} record */
  #take(record) {
    this.#transcript.append(record);
    const { kind, payload } = record;
    const mode = text(payload?.modeId ?? payload?.currentModeId);
    if (this.#isLive && mode && !record.sessionId)
      /** @type {HTMLSelectElement} */ (byId("mode")).value = mode;
    if (!this.#isLive || kind === "session_update") return;
    const others = this.#keys.filter((key) => key !== payload.key);
    if (kind === "prompt_queued") this.#keys = [...others, payload.key];
    else if (kind === "turn_started") this.#keys = [payload.key, ...others];
    else if (kind === "turn_completed" || kind === "prompt_dropped") this.#keys = others;
    else if (kind === "request_opened") this.#ask(payload);
    else if (kind === "request_resolved") this.#settle(payload.request);
    this.#showRunning();
    this.#changed();
  }

  /** @param {any} snapshot @param {any} settings */
  #catchUp(snapshot, settings) {
    this.#isLive = true;
    // A cluster's copy may not be driven, and the original may.
    if (this.#mayDrive !== snapshot.mayDrive)
      for (const request of [...this.#questions.keys()]) this.#settle(request);
    this.#mayDrive = snapshot.mayDrive;
    this.#keys = [snapshot.running ?? [], snapshot.queued].flat();
    for (const question of snapshot.requests) this.#ask(question);
    byId("composer").hidden = byId("cancel").hidden = !this.#mayDrive;
    const modes = list(settings.modes?.availableModes).map(
      (mode) => new Option(text(mode.name), text(mode.id)),
    );
    const select = /** @type {HTMLSelectElement} */ (byId("mode"));
    select.replaceChildren(...modes);
    select.value = text(settings.modes?.currentModeId);
    select.hidden = !this.#mayDrive || modes.length === 0;
    const behind = "This session's node is unreachable. This copy of its history may be behind.";
    say(byId("problem"), snapshot.mayBeBehind ? behind : undefined);
    this.#showRunning();
    this.#watchTop();
  }

  /** @param {any} question */
  #ask({ request, params }) {
    if (this.#questions.has(request)) return;
    const call = this.#transcript.complete(params.toolCall);
    const choices = el("fieldset", "choices");
    for (const option of this.#mayDrive ? list(params.options) : []) {
      const button = el(
        "button",
        option.kind === "allow_once" ? "primary" : "",
        text(option.name) || text(option.optionId),
      );
      button.onclick = () => {
        choices.replaceChildren(el("p", "note", `Sending: ${button.textContent}`));
        this.#act("_turnwire/answer", {
          request,
          result: { outcome: { outcome: "selected", optionId: option.optionId } },
        });
      };
      choices.append(button);
    }
    const details = el(
      "div",
      "body",
      ...toolDetails(call, this.#renderer, Number.POSITIVE_INFINITY),
    );
    details.tabIndex = details.hasChildNodes() ? 0 : -1;
    const label = el(
      "p",
      "label",
      params.options ? "Permission needed" : "Input needed, which only an editor can give",
    );
    const card = el(
      "section",
      "question",
      label,
      el("h3", "", visible(call.title) || visible(params.message)),
      details,
      this.#mayDrive && choices,
    );
    this.#questions.set(request, card);
    byId("questions").append(card);
    this.#holdChoices();
  }

  /** Buttons that have just come under a finger take no tap, since it was meant for others. */
  #holdChoices() {
    const { classList } = byId("questions");
    classList.add("settling");
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => classList.remove("settling"), SETTLING_MILLISECONDS);
  }

  /** @param {number} request */
  #settle(request) {
    this.#questions.get(request)?.remove();
    this.#questions.delete(request);
    this.#holdChoices();
  }

  #showRunning() {
    const isRunning = this.#keys.length > 0;
    byId("running").hidden = !isRunning;
    if (!isRunning) return;
    const { picture, legend } = timeline(
      this.#transcript.marks,
      Number.POSITIVE_INFINITY,
      Date.now(),
    );
    const queued = this.#keys.length > 1 && el("span", "", `${this.#keys.length - 1} queued`);
    const state = el("span", "", this.#questions.size > 0 ? "Waiting" : "Running");
    byId("progress").replaceChildren(el("p", "legend", state, ...legend, queued), picture);
  }

  /** Observing anew reports the top again if it is still near. */
  #watchTop() {
    this.#watcher.disconnect();
    this.#earlier.textContent = this.feed.first > 1 ? "Loading earlier history…" : "";
    if (this.feed.first > 1 && !this.#isClosed) this.#watcher.observe(this.#earlier);
  }

  async #loadEarlier() {
    const isNear =
      this.#earlier.getBoundingClientRect().bottom > -2000 && this.#earlier.offsetParent;
    if (this.#isLoading || !isNear) return;
    this.#isLoading = true;
    try {
      this.#transcript.prepend(await this.feed.older());
      this.#watchTop();
    } catch (error) {
      this.#report(error);
    }
    this.#isLoading = false;
  }
}
