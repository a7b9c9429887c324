// The pieces that several views share.

import { h, prose } from "./dom.js";
import { ago, clip, percent } from "./format.js";
import { go, here, href } from "./route.js";

const PAGE = 50;

export const badge = (text, tone = "plain") => h("span.badge", { "data-tone": tone }, text);
export const when = (stamp) => h("time", { datetime: stamp, title: new Date(stamp).toLocaleString() }, ago(stamp));

export function meter(label, share) {
  const name = `${label} ${percent(share)}`;
  return h("span.meter", { role: "img", "aria-label": name, title: name, "--share": share });
}

/** A link that opens something in the panel. */
export const opener = (tag, target, ...children) =>
  h(tag, { href: href(here(target)), "data-open": target.open, "data-target": JSON.stringify(target) }, children);

export const editLink = (tag, open) => opener(`${tag}.writes`, { open, edit: "1" }, "Edit");

export const facts = (memory) => [
  badge(memory.type, memory.type),
  memory.level === "global" && badge("global"),
  memory.shared && badge("shared", "good"),
  memory.pinned && badge("pinned"),
  [...(memory.for_paths ?? []), ...(memory.for_commands ?? [])].map((moment) => badge(`for ${moment}`)),
  memory.imported_from && h("span", {}, `from ${memory.imported_from.split(/[\\/]/).at(-1)}`),
  memory.unconfirmed && badge("unconfirmed", "warn"),
  memory.archived_for && badge(memory.archived_for, "warn"),
  memory.tags?.map((tag) => h("span.tag", {}, `#${tag}`)),
  memory.author && h("span", {}, memory.author),
  when(memory.created_at),
];

export const memoryRow = (memory) =>
  opener("a.row", { open: memory.id },
    h("div.text", {}, prose(clip(memory.text))),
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
    h("a", { href: href(here({ [field]: value, open: null, rows: null })), "aria-current": value === chosen && "true" }, label);
  return h("div.tabs", {}, choices.map(tab));
}

/** How long a list is stands in the address, so a change or a reload keeps the place in it. */
export const rowsWanted = (route) => Number(route.rows) || PAGE;
export const more = (field, length) => h("button.more", { onclick: () => go(here({ [field]: length }), { replace: true }) }, "Show more");
export const rowsOf = (route, rows, hasMore) => [h("div.rows", {}, rows), hasMore && more("rows", rowsWanted(route) + PAGE)];

export const section = (title, remark, ...children) =>
  h("section", {}, h("header", {}, h("h3", {}, title), h("span", {}, remark)), children);
