// One connection to /acp that opts in to the extension, and comes back when it breaks.

import { isWellFormed, storedToken } from "./account.js";
import { ACP, TURNWIRE } from "./methods.js";

const HEARTBEAT_MS = 2000;
const SILENCE_MS = 10000;
const MAX_BACKOFF_MS = 5000;
/** After this many WebSockets in a row have failed where a plain request worked, a proxy is blamed. */
const SUSPICIOUS_FAILURES = 3;
export const TRY_AGAIN = -32010;

/** The host's own answer, as opposed to a broken link. */
export class Refusal extends Error {
  /** @param {{code: number, message: string}} error */
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

/**
 * @typedef {object} LinkListener
 * @property {(rights: {mayDrive: boolean, mayCreate: boolean}) => void} online
 * @property {(advice: string) => void} offline The advice is empty while no cause is known.
 * @property {(why: string) => void} refused There is no further attempt.
 * @property {(method: string, params: any) => void} notified
 */

export class HostLink {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<number, {resolve: (result: any) => void, reject: (error: Error) => void}>} */
  #pending = new Map();
  #lastId = 0;
  #failures = 0;
  #failuresInReach = 0;
  #advice = "";
  #heardAt = 0;
  #beatAt = 0;
  #isClosed = false;
  #heart = setInterval(() => this.#beat(), HEARTBEAT_MS);
  #token;
  #listener;
  #url = new URL(`acp${location.search}`, location.href);
  isOnline = false;

  /** @param {string} token @param {LinkListener} listener */
  constructor(token, listener) {
    this.#token = token;
    this.#listener = listener;
    this.#connect();
  }

  /** Ends it for good. The listener hears no more. */
  close() {
    this.#isClosed = true;
    clearInterval(this.#heart);
    this.#hangUp();
  }

  /**
   * Rejects with a Refusal, or with a plain Error if the link is down or breaks.
   * @param {string} method @param {object} params @returns {Promise<any>}
   */
  request(method, params) {
    return new Promise((resolve, reject) => {
      if (this.#socket?.readyState !== WebSocket.OPEN)
        return reject(new Error("The host cannot be reached."));
      this.#pending.set(++this.#lastId, { resolve, reject });
      this.#send({ id: this.#lastId, method, params });
    });
  }

  /** @param {object} message */
  #send(message) {
    // A tab that was frozen may run before it is told that another has signed out.
    if (storedToken() !== this.#token) return;
    this.#socket?.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
  }

  #connect() {
    if (this.#isClosed) return;
    if (!isWellFormed(this.#token))
      return queueMicrotask(() => this.#listener.refused("That is no token."));
    const socket = new WebSocket(this.#url.href.replace(/^http/, "ws"), [
      "turnwire",
      `bearer.${this.#token}`,
    ]);
    this.#socket = socket;
    this.#heardAt = Date.now();
    socket.onopen = () => this.#greet();
    socket.onmessage = (event) => this.#hear(JSON.parse(event.data));
    socket.onclose = () => this.#drop();
  }

  async #greet() {
    const hello = {
      protocolVersion: 1,
      clientCapabilities: {},
      _meta: { turnwire: { version: 1, heartbeat: true } },
    };
    try {
      const greeting = await this.request(ACP.initialize, hello);
      this.#failures = this.#failuresInReach = 0;
      this.#advice = "";
      this.isOnline = true;
      this.#listener.online(greeting._meta.turnwire);
    } catch (error) {
      if (error instanceof Refusal) this.#listener.refused(error.message);
    }
  }

  /** @param {any} message */
  #hear({ id, method, params, result, error }) {
    this.#heardAt = Date.now();
    if (method === undefined) {
      const request = this.#pending.get(id);
      this.#pending.delete(id);
      if (error) request?.reject(new Refusal(error));
      else request?.resolve(result);
    } else if (id !== undefined) {
      this.#send({ id, error: { code: -32601, message: "Method not found" } });
    } else {
      // A hidden tab's timers are slowed, but its messages are not.
      if (method === TURNWIRE.heartbeat) this.#beat();
      this.#listener.notified(method, params);
    }
  }

  #beat() {
    if (!this.#socket || Date.now() - this.#beatAt < HEARTBEAT_MS / 4) return;
    this.#beatAt = Date.now();
    if (Date.now() - this.#heardAt > SILENCE_MS) this.#drop();
    else if (this.isOnline) this.#send({ method: TURNWIRE.heartbeat, params: {} });
  }

  #hangUp() {
    if (!this.#socket) return;
    this.#socket.onclose = this.#socket.onmessage = this.#socket.onopen = null;
    this.#socket.close();
    this.#socket = undefined;
    this.isOnline = false;
    for (const request of this.#pending.values()) request.reject(new Error("The link broke."));
    this.#pending.clear();
  }

  async #drop() {
    if (!this.#socket) return;
    this.#hangUp();
    this.#listener.offline(this.#advice);
    const status = this.#failures > 0 ? await this.#probe() : undefined;
    if (this.#isClosed) return;
    if (status === 401)
      return this.#listener.refused("This token is expired, revoked or not this host's.");
    // The probe has no content type, which is the last thing that the host checks.
    this.#failuresInReach = status === 415 ? this.#failuresInReach + 1 : 0;
    this.#advice = this.#adviceFor(status);
    this.#listener.offline(this.#advice);
    const backoff = Math.min(100 * (2 ** this.#failures++ - 1), MAX_BACKOFF_MS);
    setTimeout(() => this.#connect(), backoff * (1 - Math.random() / 2));
  }

  /** @param {number | undefined} status The probe's. */
  #adviceFor(status) {
    if (status === 403)
      return `The host refuses this address. Have the proxy pass on Host, or give serve --origin ${location.origin}.`;
    if (this.#failuresInReach >= SUSPICIOUS_FAILURES)
      return "The host answers, but takes no WebSocket. It is full, or a proxy drops the Upgrade header.";
    return "";
  }

  /** A browser does not say why a WebSocket was refused, but a post, which has an Origin too, does. */
  async #probe() {
    const options = {
      method: "POST",
      headers: { Authorization: `Bearer ${this.#token}` },
      signal: AbortSignal.timeout(5000),
    };
    const response = await fetch(this.#url, options).catch(() => undefined);
    return response?.status;
  }
}
