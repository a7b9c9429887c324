// The pieces that several views share.

import { h } from "./dom.js";
import { ago, clip, percent } from "./format.js";
import { here, href } from "./route.js";

export const badge = (text, tone = "plain") => h("span.badge", { "data-tone": tone }, text);
export const when = (stamp) => h("time", { datetime: stamp, title: new Date(stamp).toLocaleString() }, ago(stamp));

/** Text in which `backticks` mark code. */
export const prose = (text) =>
  text.split(/`([^`\n]+)`/).map((part, position) => (position % 2 ? h("code", {}, part) : part));

export function meter(label, share) {
  const name = `${label} ${percent(share)}`;
  return h("span.meter", { role: "img", "aria-label": name, title: name, "--share": share });
}

/** A link that opens a memory or a conversation in the panel. */
export const opener = (tag, target, ...children) =>
  h(tag, { href: href(here(target)), "data-open": target.open }, children);

export const facts = (memory) => [
  badge(memory.type, memory.type),
  memory.level === "global" && badge("global"),
  memory.unconfirmed && badge("unconfirmed", "warn"),
  memory.archived_for && badge(memory.archived_for, "warn"),
  memory.tags?.map((tag) => h("span.tag", {}, `#${tag}`)),
  memory.author && h("span", {}, memory.author),
  when(memory.created_at),
];

export const memoryRow = (memory) =>
  opener("a.row", { open: memory.id },
    h("p.text", {}, prose(clip(memory.text))),
    h("div.facts", {}, facts(memory), memory.strength != null && meter("Strength", memory.strength)));

export const heading = (title, subtitle, ...tools) =>
  h("header.heading", {}, h("div", {}, h("h1", {}, title), h("p", {}, subtitle)), h("div.tools", {}, tools));

export const empty = (title, advice, command) =>
  h("div.empty", {}, h("h2", {}, title), h("p", {}, prose(advice)), command && h("pre", {}, command));

export const failed = (error) => empty(error.message, error.hint ?? "Reload the page.");

/** `choices` are [value, label] pairs for one field of the address. The first is the default. */
export function tabs(route, field, choices) {
  const chosen = route[field] ?? choices[0][0];
  const tab = ([value, label]) =>
    h("a", { href: href(here({ [field]: value, open: null })), "aria-current": value === chosen && "true" }, label);
  return h("div.tabs", {}, choices.map(tab));
}

/** Rows a page at a time. `load(offset)` gives the next items, and `draw` their elements. */
export function paged(first, size, load, draw) {
  const list = h("div.rows", {}, draw(first));
  let shown = first.length;
  const more = h("button.more", { hidden: shown < size, onclick: next }, "Show more");
  async function next() {
    more.disabled = true;
    const items = await load(shown).finally(() => (more.disabled = false));
    const rows = draw(items);
    list.append(...rows);
    shown += items.length;
    more.hidden = items.length < size;
    rows.find((row) => row.matches("a"))?.focus({ preventScroll: true });
  }
  return [list, more];
}

export const section = (title, remark, ...children) =>
  h("section", {}, h("header", {}, h("h3", {}, title), h("span", {}, remark)), children);
