// What a session's records add up to. It draws nothing, and it is held to the same cases as the
// `SessionState` of turnwire-proto.

import { list } from "./dom.js";

/** @typedef {{offset: number, ts: number, kind: string, payload: any, sessionId?: string}} JournalRecord */
/** @typedef {{request: number, method: string, params: any}} Question */

export class SessionState {
  /** The key of the prompt that is running. @type {string | null} */
  running = null;
  /** The keys of the prompts that wait, in the order in which they will run. @type {string[]} */
  queued = [];
  /** The requests that await an answer, by the offsets that name them. @type {Map<number, Question>} */
  requests = new Map();
  /** The modes on offer and the current one. A change replaces the object. @type {any} */
  modes = null;
  /** The options, as the agent wrote them. @type {any} */
  options = null;
  /** The payload of the latest record that ended a prompt. @type {any} */
  lastEnding = null;
  /** The ids of the subagents' sessions. @type {Set<string>} */
  #children = new Set();
  /** What is known of each tool call of this turn that has not ended. @type {Map<string, object>} */
  #toolCalls = new Map();

  /** The keys of the prompts that have not ended, in the order in which they run. */
  get openPrompts() {
    return this.running === null ? this.queued : [this.running, ...this.queued];
  }

  /** Takes the next record, and skips a kind that it does not know. @param {JournalRecord} record */
  apply({ offset, kind, payload, sessionId }) {
    switch (kind) {
      case "session_update":
        this.#applyUpdate(payload ?? {}, sessionId);
        break;
      case "session_created":
      case "history_loaded":
        this.replaceSettings(payload);
        break;
      case "prompt_queued":
        this.queued.push(payload.key);
        break;
      case "turn_started":
        this.#dequeue(payload.key);
        this.running = payload.key;
        this.#toolCalls.clear();
        break;
      case "prompt_dropped":
        this.#dequeue(payload.key);
        this.lastEnding = payload;
        break;
      case "turn_completed":
        this.running = null;
        this.lastEnding = payload;
        break;
      case "request_opened":
        this.requests.set(offset, payload);
        this.#noteToolCall(this.#askingChild(payload), payload.params?.toolCall ?? {});
        break;
      case "request_resolved":
        this.requests.delete(payload.request);
        break;
      case "settings_changed":
        this.#setOptions(payload.configOptions);
        this.#setMode(payload.modeId);
        break;
    }
  }

  /**
   * Takes what the host says is open at the end of the history.
   * @param {{running?: string | null, queued?: string[], requests?: Question[], children?: string[]}} snapshot
   */
  catchUp({ running = null, queued = [], requests = [], children = [] }) {
    this.running = running;
    this.queued = [...queued];
    this.requests = new Map(requests.map((question) => [question.request, question]));
    for (const child of children) this.#children.add(child);
  }

  /** Takes the result that opens a session, or a record with the same members. @param {any} settings */
  replaceSettings(settings) {
    this.modes = settings?.modes ?? null;
    this.options = settings?.configOptions ?? null;
  }

  /** A request may leave its tool call's details to earlier updates. @param {Question} question @returns {any} */
  toolCallOf(question) {
    return this.#completed(this.#askingChild(question), question.params?.toolCall ?? {});
  }

  /** @param {any} update @param {string | undefined} child */
  #applyUpdate(update, child) {
    const kind = update.sessionUpdate;
    if (child) this.#children.add(child);
    // Agents use an id again, so a new call inherits nothing from an earlier one.
    if (kind === "tool_call") this.#toolCalls.delete(toolCallKey(child, update));
    if (kind === "tool_call" || kind === "tool_call_update") this.#noteToolCall(child, update);
    else if (kind === "subagent_update") this.#children.add(update.sessionId);
    else if (kind === "current_mode_update" && !child) this.#setMode(update.currentModeId);
    else if (kind === "config_option_update" && !child) this.#setOptions(update.configOptions);
  }

  /** @param {string} key */
  #dequeue(key) {
    this.queued = this.queued.filter((other) => other !== key);
  }

  /** @param {Question} question */
  #askingChild({ params }) {
    return this.#children.has(params?.sessionId) ? params.sessionId : undefined;
  }

  /**
   * A call whose start was not loaded is noted too, since its later details help a person decide.
   * @param {string | undefined} child @param {any} call
   */
  #noteToolCall(child, call) {
    if (call.toolCallId === undefined) return;
    if (hasEnded(call)) this.#toolCalls.delete(toolCallKey(child, call));
    else this.#toolCalls.set(toolCallKey(child, call), this.#completed(child, call));
  }

  /** @param {string | undefined} child @param {any} call */
  #completed(child, call) {
    const given = Object.entries(call).filter(([, value]) => value !== null);
    return { ...this.#toolCalls.get(toolCallKey(child, call)), ...Object.fromEntries(given) };
  }

  /** Agents offer the mode twice, also as an option, and may report a change in only one place. */
  #modeOption() {
    return list(this.options).find((option) => option.category === "mode");
  }

  /** @param {unknown} mode */
  #setMode(mode) {
    if (typeof mode !== "string") return;
    const twin = this.#modeOption();
    if (twin && twin.currentValue === this.modes?.currentModeId) {
      const changed = { ...twin, currentValue: mode };
      this.options = list(this.options).map((option) => (option === twin ? changed : option));
    }
    if (this.modes) this.modes = { ...this.modes, currentModeId: mode };
  }

  /** @param {unknown} options */
  #setOptions(options) {
    if (options === undefined || options === null) return;
    this.options = options;
    const mode = this.#modeOption()?.currentValue;
    if (typeof mode === "string" && list(this.modes?.availableModes).some(({ id }) => id === mode))
      this.modes = { ...this.modes, currentModeId: mode };
  }
}

/** A tool call's id is unique only in its own session. @param {string | undefined} child @param {any} call */
export function toolCallKey(child, call) {
  return JSON.stringify([child, call.toolCallId]);
}

/** @param {any} call */
export function hasEnded(call) {
  return call.status === "completed" || call.status === "failed";
}
