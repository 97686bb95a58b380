// Records as blocks on the page. History comes in chapters, the latest first.

import { el, list, text } from "./dom.js";
import { Message } from "./message.js";
import { hasEnded, toolCallKey } from "./state.js";
import { markOf, timeline } from "./timeline.js";
import { Tool } from "./tool.js";

/** @typedef {import("./state.js").JournalRecord} JournalRecord */

/** Consecutive records, and what the next of them would continue. */
class Chapter {
  element = el("div", "chapter");
  /** @type {{voice: string, message: Message} | undefined} */
  speaking;
  /** @type {Map<string, Tool>} */
  tools = new Map();
  /** @type {HTMLElement | undefined} */
  plan;
  /** The output of each command that the keeper runs. @type {Map<string, HTMLElement>} */
  terminals = new Map();
  /** The user's words in this turn that the agent has not repeated. */
  unechoed = "";

  /** @param {HTMLElement} block */
  put(block) {
    this.speaking = undefined;
    this.element.append(block);
  }
}

export class Transcript {
  element = el("div", "transcript");
  /** @type {import("./timeline.js").Mark[]} */
  marks = [];
  #live = new Chapter();
  /** Tool calls that began before what is loaded. @type {Map<string, Tool>} */
  #headless = new Map();
  /** @type {Map<number, {choice: string | null, show?: () => void} | {choice?: undefined, show: () => void}>} */
  #questions = new Map();
  /** Timelines whose turns began before what is loaded. @type {(() => void)[]} */
  #partial = [];
  #renderer;

  /** @param {import("./rich.js").Renderer} renderer */
  constructor(renderer) {
    this.#renderer = renderer;
    this.element.append(this.#live.element);
  }

  /** @param {JournalRecord} record */
  append(record) {
    const mark = markOf(record);
    if (mark) this.marks.push(mark);
    this.#show(record, this.#live);
  }

  /** @param {JournalRecord[]} records Those just before all that is shown. */
  prepend(records) {
    const [chapter, headless, partial] = [new Chapter(), this.#headless, this.#partial];
    [this.#headless, this.#partial] = [new Map(), []];
    this.marks = records.flatMap((record) => markOf(record) ?? []).concat(this.marks);
    for (const record of records) this.#show(record, chapter);
    for (const [id, tail] of headless) {
      const tool = chapter.tools.get(id);
      if (!tool) this.#headless.set(id, tail);
      else {
        tool.merge(tail.fields);
        tail.element.remove();
        if (this.#live.tools.get(id) === tail) this.#live.tools.set(id, tool);
      }
    }
    for (const draw of partial) draw();
    this.element.prepend(chapter.element);
  }

  /** @param {JournalRecord} record @param {Chapter} chapter */
  #show(record, chapter) {
    const { kind, payload } = record;
    if (kind === "session_update") this.#showUpdate(payload ?? {}, record.sessionId, chapter);
    else if (kind === "turn_started" || kind === "steered") {
      if (kind === "turn_started") chapter.plan = undefined;
      for (const block of list(payload.prompt)) chapter.unechoed += text(block?.text);
      chapter.put(el("div", "prompt", ...list(payload.prompt).map(contentBlock)));
    } else if (kind === "terminal_output") showTerminal(payload, chapter);
    else if (kind === "notice") chapter.put(el("p", "note", text(payload.text)));
    else if (kind === "missing" && record.offset === payload.first) {
      const words = `The journal is damaged: records ${payload.first} to ${payload.last} are missing.`;
      chapter.put(el("p", "note failed", words));
    } else if (kind === "prompt_dropped")
      chapter.put(el("p", "note", `A prompt was dropped: ${outcome(payload)}`));
    else if (kind === "turn_completed") {
      for (const open of chapter.element.querySelectorAll(".status:is(.pending, .in_progress)"))
        open.replaceWith(el("span", "status", "unfinished"));
      chapter.unechoed = "";
      chapter.put(this.#ending(record));
    } else if (kind === "request_opened") chapter.put(this.#question(payload));
    else if (kind === "request_resolved") {
      const { show } = this.#questions.get(payload.request) ?? {};
      this.#questions.set(payload.request, { choice: payload.choice });
      show?.();
    } else if (kind === "settings_changed" && payload.modeId)
      chapter.put(el("p", "note", `Mode: ${text(payload.modeId)}`));
  }

  /** @param {any} update @param {string | undefined} child @param {Chapter} chapter */
  #showUpdate(update, child, chapter) {
    const kind = text(update.sessionUpdate);
    if (kind === "agent_message_chunk" || kind === "agent_thought_chunk") {
      if (update.content?.type !== "text") return chapter.put(contentBlock(update.content));
      const voice = `${kind} ${child} ${text(update.messageId)}`;
      if (chapter.speaking?.voice !== voice) {
        const message = new Message(this.#renderer);
        const label = kind === "agent_thought_chunk" ? "Thinking" : child && "Subagent";
        chapter.put(
          label
            ? el("details", "thought", el("summary", "", label), message.element)
            : el("div", "message", message.element),
        );
        chapter.speaking = { voice, message };
      }
      chapter.speaking.message.add(text(update.content.text));
    } else if (kind === "user_message_chunk") {
      const words = text(update.content?.text);
      if (words && chapter.unechoed.includes(words))
        chapter.unechoed = chapter.unechoed.replace(words, "");
      else chapter.put(el("div", "prompt", contentBlock(update.content)));
    } else if (kind === "tool_call" || kind === "tool_call_update")
      this.#showTool(update, child, chapter);
    else if (kind === "plan") {
      if (!chapter.plan) {
        chapter.plan = el("ol", "plan");
        chapter.put(chapter.plan);
      }
      chapter.plan.replaceChildren(...list(update.entries).map(planStep));
    } else if (kind === "notice")
      chapter.put(el("p", "note", `${text(update.title)} ${text(update.description)}`));
  }

  /** @param {any} update @param {string | undefined} child @param {Chapter} chapter */
  #showTool(update, child, chapter) {
    const key = toolCallKey(child, update);
    const begins = update.sessionUpdate === "tool_call";
    let tool = chapter.tools.get(key);
    // Some agents announce a call twice, and some use an id again in a later turn.
    if (!tool || (begins && hasEnded(tool.fields))) {
      tool = new Tool(this.#renderer);
      chapter.tools.set(key, tool);
      chapter.put(tool.element);
      if (!begins) this.#headless.set(key, tool);
    }
    tool.merge(update);
  }

  /** @param {any} question */
  #question({ request, params }) {
    const line = el("p", "note");
    const show = () => {
      const { choice } = this.#questions.get(request) ?? {};
      const option = list(params.options).find((offered) => offered.optionId === choice);
      const answer = choice ? text(option?.name) || choice : "cancelled";
      // Until then, the question's own card says that it waits.
      line.hidden = choice === undefined;
      line.textContent = `${params.options ? "Permission" : "Input"}: ${answer}`;
    };
    if (!this.#questions.has(request)) this.#questions.set(request, { show });
    show();
    return line;
  }

  /** @param {JournalRecord} record */
  #ending({ offset, ts, payload }) {
    const block = el("div", "ending");
    const draw = () => {
      const { isWhole, picture, legend } = timeline(this.marks, offset, ts);
      const verdict = el("span", payload.error ? "failed" : "", outcome(payload));
      block.replaceChildren(el("p", "legend", verdict, ...legend), picture);
      if (!isWhole) this.#partial.push(draw);
    };
    draw();
    return block;
  }
}

/** @param {any} piece @param {Chapter} chapter */
function showTerminal({ terminalId, command, text: output, exitStatus }, chapter) {
  let block = chapter.terminals.get(terminalId);
  if (!block) {
    block = el("pre");
    chapter.terminals.set(terminalId, block);
    const label = command ? `$ ${text(command)}` : "More output of an earlier command";
    chapter.put(el("details", "thought", el("summary", "", label), block));
  }
  block.append(text(output));
  const failure = exitStatus?.signal ?? exitStatus?.exitCode;
  if (failure) block.append(`\n[ended with ${failure}]`);
}

/** @param {any} ending */
function outcome({ error, stopReason }) {
  if (error) return text(error.message) || "Failed";
  return stopReason === "end_turn" ? "Done" : `Stopped: ${text(stopReason).replaceAll("_", " ")}`;
}

/** @param {any} step */
function planStep(step) {
  const status = ["completed", "in_progress"].includes(step.status) ? step.status : "pending";
  const item = el("li", status, text(step.content));
  item.title = status.replace("_", " ");
  return item;
}

/** @param {any} block */
function contentBlock(block) {
  if (block?.type === "text") return el("p", "plain", text(block.text));
  if (block?.type === "image" && /^image\/(png|jpeg|gif|webp)$/.test(block.mimeType)) {
    return Object.assign(el("img"), {
      src: `data:${block.mimeType};base64,${text(block.data)}`,
      alt: "An attached image",
    });
  }
  return el("p", "path", text(block?.uri) || text(block?.resource?.uri) || text(block?.type));
}
