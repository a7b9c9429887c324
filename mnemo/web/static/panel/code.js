// Code in the panel: what a memory refers to and what has happened to it, a search's hit, and a commit.

import { get } from "../api.js";
import { h, prose } from "../dom.js";
import { count, place } from "../format.js";
import { badge, section, when } from "../parts.js";

const TONES = { current: "good", moved: "good", changed: "warn", missing: "bad" };
const SIGNS = { "+": "added", "-": "removed" };

const caption = (ref) =>
  h("figcaption", {}, h("span", {}, place(ref), ref.symbol && h("strong", {}, ref.symbol)), badge(ref.state, TONES[ref.state]));

export const codeChange = ({ ref, summary, diff }) =>
  h("figure.code", {}, caption(ref),
    diff
      ? h("pre", { tabindex: 0 }, diff.split("\n").map((line) => h("span", { "data-change": SIGNS[line[0]] }, line)))
      : h("p", {}, summary));

const excerpt = ({ ref, lines, more }) =>
  h("figure.code", {}, caption(ref),
    lines.length > 0 && h("pre", { tabindex: 0 }, lines.map((line, position) =>
      h("span", { "data-line": (ref.start_line ?? 1) + position }, line))),
    more > 0 && h("p", {}, count(more, "more line")));

/** Where git still has the code that the memory was written about, the difference stands in for the excerpt. */
export function linkedCode({ code, changes }) {
  return code.map((item) => {
    const change = changes.find(({ ref }) => place(ref) === place(item.ref));
    return change && (change.diff || !item.lines.length) ? codeChange(change) : excerpt(item);
  });
}

export async function file({ open, line }, signal) {
  const { first, lines, more } = await get("lines", { path: open, start_line: line }, signal);
  const numbered = (text, position) => h(first + position === Number(line) ? "span.cited" : "span", { "data-line": first + position }, text);
  return [h("h2.name", {}, `${open}:${line}`),
    h("figure.code.file", {}, h("pre", { tabindex: 0 }, lines.map(numbered)), more > 0 && h("p", {}, count(more, "more line")))];
}

export function commit({ commit: hash, author, time, text, paths }) {
  const [subject, ...body] = text.split("\n");
  return [h("h2.name", {}, subject),
    h("div.facts", {}, badge("commit"), h("code", {}, hash.slice(0, 10)), h("span", {}, author), when(time)),
    h("div", {}, h("div.whole", {}, prose(body.join("\n").trim()))),
    section("Files", count(paths.length, "file"), h("ul.links", {}, paths.map((path) => h("li", {}, h("code", {}, path)))))];
}
