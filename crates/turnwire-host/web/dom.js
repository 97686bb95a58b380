// Building elements. Text only ever becomes a text node, so nothing an agent writes is markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string | false | null | undefined)[]} children
 */
export function el(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => typeof child === "string" || child instanceof Node));
  return element;
}

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 */
export function byId(id) {
  return /** @type {Kind} */ (document.getElementById(id));
}

/**
 * Shows a sentence, or hides the element if there is none.
 * @param {HTMLElement} element
 * @param {unknown} [problem]
 */
export function say(element, problem) {
  element.hidden = !problem;
  element.textContent = problem instanceof Error ? problem.message : text(problem);
}

/** Agents put anything anywhere; what is not a string shows as nothing. @param {unknown} value */
export function text(value) {
  return typeof value === "string" ? value : "";
}

/**
 * The same, with the characters shown that could hide a part of a command or of a diff.
 * @param {unknown} value
 */
export function visible(value) {
  return text(value).replace(/\r(?!\n)|[^\P{Cc}\t\n\r]|[\u202a-\u202e\u2066-\u2069]/gu, (hidden) =>
    hidden < " " ? String.fromCharCode(0x2400 + hidden.charCodeAt(0)) : "\ufffd",
  );
}

/** @param {unknown} value @returns {any[]} */
export function list(value) {
  return Array.isArray(value) ? value.filter((item) => item !== null) : [];
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800
    ? `${Math.round(seconds / 3600)} h`
    : `${Math.round(seconds / 86400)} days`;
}
