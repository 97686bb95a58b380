// One session's records, each once and in order across broken links, and its older ones on request.

import { text } from "./dom.js";
import { Refusal, TRY_AGAIN } from "./link.js";
import { ACP, TURNWIRE } from "./methods.js";

const FIRST_RECORDS = 300;
const MAX_RECORDS = 2000;
const CHAPTER_CHARACTERS = 300000;
const MAX_TRIES = 8;

/** @typedef {import("./state.js").JournalRecord} JournalRecord */
/**
 * @typedef {object} FeedReader
 * @property {(record: JournalRecord) => void} record
 * @property {(snapshot: any, settings: any) => void} caughtUp
 * @property {(error: unknown) => void} failed
 */

export class Feed {
  /** The offsets of the first record given and of the next; 0 before the first attach. */
  first = 0;
  #next = 0;
  /** @type {string | undefined} */
  #journal;
  /** The first history, until it is whole. @type {JournalRecord[] | undefined} */
  #opening = [];
  #isAttached = false;
  #isClosed = false;
  #settings = {};
  #tries = 0;
  #chapterRecords = FIRST_RECORDS;
  /** Requests that are sent again after each attach until they are answered. @type {Set<() => void>} */
  #unanswered = new Set();
  #link;
  #reader;

  /** @param {import("./link.js").HostLink} link @param {string} sessionId @param {FeedReader} reader */
  constructor(link, sessionId, reader) {
    this.#link = link;
    this.sessionId = sessionId;
    this.#reader = reader;
  }

  async attach() {
    this.#isAttached = false;
    const turnwire = this.#next
      ? { from: this.#next, journal: this.#journal }
      : { last: this.#chapterRecords };
    try {
      this.#settings = await this.#request(ACP.loadSession, {
        cwd: "/",
        mcpServers: [],
        _meta: { turnwire },
      });
    } catch (error) {
      if (!(error instanceof Refusal) || this.#isClosed) return;
      if (error.code === TRY_AGAIN && this.#tries++ < MAX_TRIES) this.attach();
      else this.#reader.failed(error);
    }
  }

  close() {
    this.#isClosed = true;
    this.#request(ACP.closeSession, {}).catch(() => {});
  }

  /** Sends a request that is safe to repeat. @param {string} method @param {object} params @returns {Promise<any>} */
  send(method, params) {
    return new Promise((resolve, reject) => {
      const attempt = () => {
        this.#unanswered.delete(attempt);
        this.#request(method, params).then(resolve, (error) => {
          if (error instanceof Refusal && error.code !== TRY_AGAIN) reject(error);
          else this.#unanswered.add(attempt);
        });
      };
      if (this.#isAttached && this.#link.isOnline) attempt();
      else this.#unanswered.add(attempt);
    });
  }

  /** Whether something that the user did has not reached the host. */
  get hasUnsent() {
    return this.#unanswered.size > 0;
  }

  /** @param {string} method @param {object} params */
  #request(method, params) {
    return this.#link.request(method, { sessionId: this.sessionId, ...params });
  }

  /** @param {string} method @param {any} params */
  notified(method, params) {
    const mark = params?._meta?.turnwire;
    if ((mark?.root ?? params?.sessionId) !== this.sessionId) return;
    if (method === TURNWIRE.attached) {
      if (this.#next && params.from !== this.#next) return;
      [this.#journal, this.#next, this.#isAttached] = [params.journal, params.from, true];
      this.first ||= params.from;
    } else if (method === TURNWIRE.detached) {
      this.#isAttached = false;
      if (params.error) this.#reader.failed(new Refusal(params.error));
      else this.attach();
    } else if (!this.#isAttached) return;
    else if (method === TURNWIRE.caughtUp) this.#catchUp(params);
    else if (method === TURNWIRE.record) this.#take({ ...params, sessionId: undefined });
    else if (method === ACP.update) {
      const sessionId = mark.root && params.sessionId;
      this.#take({
        offset: mark.offset,
        ts: mark.ts,
        kind: "session_update",
        payload: params.update,
        sessionId,
      });
    }
  }

  /** @param {JournalRecord} record */
  #take(record) {
    if (record.offset > this.#next) this.attach();
    if (record.offset !== this.#next) return;
    this.#next++;
    if (this.#opening) this.#opening.push(record);
    else this.#reader.record(record);
  }

  /** @param {any} snapshot */
  #catchUp(snapshot) {
    if (this.#opening && this.#widen(this.#opening)) {
      [this.#opening, this.#next, this.first] = [[], 0, 0];
      this.attach();
      return;
    }
    this.#tries = 0;
    for (const record of this.#opening ? this.#fromBoundary(this.#opening) : [])
      this.#reader.record(record);
    this.#opening = undefined;
    this.#reader.caughtUp(snapshot, this.#settings);
    for (const attempt of [...this.#unanswered]) attempt();
  }

  /** The chapter before all that was given. @returns {Promise<JournalRecord[]>} */
  async older() {
    const [to, records] = [this.first, /** @type {JournalRecord[]} */ ([])];
    for (let from = Math.max(to - this.#chapterRecords, 1); from < to; ) {
      const page = await this.#request(TURNWIRE.read, { from, to });
      if (page.next === from) throw new Error("The journal ends early.");
      records.push(...page.records);
      from = page.next;
    }
    if (this.#widen(records)) return this.older();
    const fitting = (CHAPTER_CHARACTERS * records.length) / JSON.stringify(records).length;
    this.#chapterRecords = Math.max(Math.min(Math.round(fitting), MAX_RECORDS), 20);
    return this.#fromBoundary(records);
  }

  /** Whether to ask again for more, since these are the tail of one message. @param {JournalRecord[]} records */
  #widen(records) {
    const isTail = (records[0]?.offset ?? 1) > 1 && boundaryOf(records) === undefined;
    if (!isTail || this.#chapterRecords === MAX_RECORDS) return false;
    const wider = (JSON.stringify(records).length * MAX_RECORDS) / records.length;
    if (wider > 2 * CHAPTER_CHARACTERS) return false;
    this.#chapterRecords = MAX_RECORDS;
    return true;
  }

  /**
   * Leaves a message that began earlier to the chapter before, so that its Markdown is read whole.
   * @param {JournalRecord[]} records
   */
  #fromBoundary(records) {
    const kept = records.slice(boundaryOf(records));
    this.first = kept[0]?.offset ?? this.first;
    return kept;
  }
}

/** The first record that continues no message, unless little follows it. @param {JournalRecord[]} records */
function boundaryOf(records) {
  const index = records.findIndex(
    (record) => !text(record.payload?.sessionUpdate).endsWith("_chunk"),
  );
  return index >= 0 && index < records.length * 0.9 ? index : undefined;
}
