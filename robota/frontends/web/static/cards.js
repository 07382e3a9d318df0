// One card follows a tool call from the model's request to its result, so nothing jumps in between.

import { diffView } from "./diff.js";
import { h, icon, markup, picture } from "./dom.js";

const FOLDED = ["Read", "Glob", "Grep", "TodoWrite", "SubmitPlan"];
const KNOWN = [...FOLDED, "Bash", "Edit", "Write"];

export const subjectOf = (args) =>
  [args.command, args.filePath, args.file_path, args.pattern].find((value) => typeof value === "string") ?? "";

export const textOf = (content) => content.map((block) => block.text ?? "").join("");

export const picturesOf = (content) => content.filter((block) => block.type === "image").map(picture);

function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

const output = (text) => h("pre.output", { tabIndex: 0 }, text);

function alignNumbers(text) {
  const width = text.match(/^\d+│/gm)?.at(-1).length;
  return text.replace(/^\d+│/gm, (number) => `${number.padStart(width)} `);
}

const todosOf = (args) => (Array.isArray(args.todos) ? args.todos.filter(Boolean) : []);
const todoLine = ({ status, content }) => `${{ completed: "✓", in_progress: "●" }[status] ?? "○"} ${content}`;

function headline(name, args) {
  if (name === "TodoWrite") return todosOf(args).find(({ status }) => status === "in_progress")?.content;
  return `${name === "Bash" ? "$ " : ""}${subjectOf(args)}`;
}

export class Card {
  constructor({ name, arguments: args, html }) {
    Object.assign(this, { name, args, html });
    this.mark = h("span.mark", { role: "img" });
    this.note = h("span.note");
    this.body = h("div.body");
    const subject = h("code", headline(name, args));
    const head = h("summary", this.mark, h("b", name), subject, this.note, icon("chevron"));
    this.element = h("details.card", head, this.body);
    this.show("waiting", "Waiting");
  }

  show(status, note) {
    this.element.dataset.status = this.mark.ariaLabel = status;
    this.mark.replaceChildren({ done: icon("check"), failed: icon("close") }[status] ?? "");
    this.note.textContent = note;
  }

  start(elapsed = 0) {
    const began = performance.now() - elapsed;
    const tick = () => {
      if (this.element.dataset.status !== "running" || !this.element.isConnected) return;
      this.note.textContent = `Running · ${duration(performance.now() - began)}`;
      setTimeout(tick, 500);
    };
    this.show("running", "Running");
    tick();
  }

  progress(text) {
    if (!this.live) {
      this.body.replaceChildren((this.live = output("")));
      this.element.open = true;
    }
    const { live } = this;
    const following = live.scrollHeight - live.scrollTop - live.clientHeight < 24;
    live.textContent = text;
    if (following) live.scrollTop = live.scrollHeight;
  }

  finish({ content, details }, isError) {
    const text = textOf(content);
    const verdict = isError && (details.cutShort ?? "failed");
    const time = details.durationMs >= 1000 && duration(details.durationMs);
    this.show(isError ? "failed" : "done", [verdict, time].filter(Boolean).join(" · "));
    const fill = () => {
      this.element.ontoggle = null;
      this.body.replaceChildren(...this.result(text, details.diff, isError), ...picturesOf(content));
      if (this.live) this.body.lastChild.scrollTop = this.body.lastChild.scrollHeight;
    };
    // What stays folded is built only if it is opened.
    if (isError || !FOLDED.includes(this.name)) this.element.open = true;
    if (this.element.open) fill();
    else this.element.ontoggle = fill;
  }

  result(text, diff, isError) {
    if (diff) return [diffView(diff)];
    if (this.html && !isError) return [markup(this.html)];
    if (this.name === "TodoWrite" && !isError) return [output(todosOf(this.args).map(todoLine).join("\n") || text)];
    if (this.name === "Read") return [output(alignNumbers(text))];
    return [...(KNOWN.includes(this.name) ? [] : [output(JSON.stringify(this.args, null, 2))]), output(text)];
  }
}
