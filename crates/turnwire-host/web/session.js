// The open session: its transcript, its questions and its controls.

import { byId, el, list, say, text, visible } from "./dom.js";
import { Feed } from "./feed.js";
import { ACP, TURNWIRE } from "./methods.js";
import { holdPlace } from "./place.js";
import { SessionState } from "./state.js";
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
  #state = new SessionState();
  /** The card of each request that is shown. @type {Map<number, HTMLElement>} */
  #questions = new Map();
  #settling = 0;
  /** @type {string | undefined} */
  #lostNode;
  #mayDrive = false;
  #isLive = false;
  #isLoading = false;
  #isClosed = false;

  /**
   * @param {import("./link.js").HostLink} link @param {import("./rich.js").Renderer} renderer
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
    await this.feed.send(TURNWIRE.prompt, { key, prompt: [{ type: "text", text: words }] });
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
    this.#act(TURNWIRE.cancel, { keys: this.#state.openPrompts.slice(0, 1) });
  }

  /** @param {string} modeId */
  setMode(modeId) {
    this.#act(ACP.setMode, { modeId });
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
    this.#state.catchUp({});
    this.#showQuestions();
    for (const part of ["running", "composer", "mode"]) byId(part).hidden = true;
    this.#report(error);
  }

  /** @param {import("./state.js").JournalRecord} record */
  #take(record) {
    this.#transcript.append(record);
    const { modes } = this.#state;
    this.#state.apply(record);
    if (!this.#isLive) return;
    if (this.#state.modes !== modes) this.#showModes();
    if (record.kind === "session_update") return;
    this.#showQuestions();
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
    this.#state.catchUp(snapshot);
    this.#state.replaceSettings(settings);
    this.#showQuestions();
    this.#showModes();
    byId("composer").hidden = byId("cancel").hidden = !this.#mayDrive;
    const behind = "This session's node is unreachable. This copy of its history may be behind.";
    say(byId("problem"), snapshot.mayBeBehind ? behind : undefined);
    this.#showRunning();
    this.#watchTop();
  }

  #showModes() {
    const { modes } = this.#state;
    const choices = list(modes?.availableModes).map(
      (mode) => new Option(text(mode.name), text(mode.id)),
    );
    const select = /** @type {HTMLSelectElement} */ (byId("mode"));
    select.replaceChildren(...choices);
    select.value = text(modes?.currentModeId);
    select.hidden = !this.#mayDrive || choices.length === 0;
  }

  /** Leaves one card for each open request. */
  #showQuestions() {
    const { requests } = this.#state;
    for (const request of [...this.#questions.keys()]) {
      if (!requests.has(request)) this.#settle(request);
    }
    for (const [request, question] of requests) {
      if (!this.#questions.has(request)) this.#ask(question);
    }
  }

  /** @param {import("./state.js").Question} question */
  #ask(question) {
    const { request, params } = question;
    const call = this.#state.toolCallOf(question);
    const choices = el("fieldset", "choices");
    for (const option of this.#mayDrive ? list(params.options) : []) {
      const button = el(
        "button",
        option.kind === "allow_once" ? "primary" : "",
        text(option.name) || text(option.optionId),
      );
      button.onclick = () => {
        choices.replaceChildren(el("p", "note", `Sending: ${button.textContent}`));
        this.#act(TURNWIRE.answer, {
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
    // A prompt that only waits for its agent shows as running too, so that it can be cancelled.
    const prompts = this.#state.openPrompts.length;
    byId("running").hidden = prompts === 0;
    if (prompts === 0) return;
    const { picture, legend } = timeline(
      this.#transcript.marks,
      Number.POSITIVE_INFINITY,
      Date.now(),
    );
    const queued = prompts > 1 && el("span", "", `${prompts - 1} queued`);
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
