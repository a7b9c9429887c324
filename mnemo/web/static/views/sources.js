// The files and folders that were imported, and whether mnemo follows them.

import { action, change } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { badge, empty, heading, when } from "../parts.js";

const drop = ({ id, path }) =>
  confirm(`Archive all that ${path} brought? Importing it again brings that back.`) && change("drop-source", { path: id }, "Dropped.");

const card = (source) =>
  h("article.case", {}, h("p.text", {}, source.path),
    h("div.facts", {}, badge(source.followed ? "followed" : "imported once", source.followed ? "good" : "plain"), badge(source.format),
      source.level === "global" && badge("global"), h("span", {}, count(source.memories, "memory", "memories")),
      source.conversations > 0 && h("span", {}, count(source.conversations, "conversation")), when(source.read_at)),
    source.problems?.map((problem) => h("p.aside", {}, problem)),
    h("div.buttons", {}, action("button", "Drop", () => drop(source))));

export async function sources(route, overview, signal) {
  const title = heading("Sources", "Instruction files, decision records and hosts' own memory");
  if (!overview.sees_checkout) return [title, empty("This server cannot see your files", "List them in your own checkout:", "mnemo sources")];
  const listed = (await get("sources", {}, signal)).sources;
  return [title, listed.length
    ? h("div.rows", {}, listed.map(card))
    : empty("No sources yet", "A followed file stays current: an edited rule is revised, and a deleted one is archived.", "mnemo import AGENTS.md --follow")];
}
