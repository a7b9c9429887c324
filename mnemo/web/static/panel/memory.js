// One memory: its text, strength, code, links and history.

import { action, forget, restore } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { ago, count, percent } from "../format.js";
import { badge, facts, meter, opener, prose, section, when } from "../parts.js";
import { linkedCode } from "./code.js";
import { curve } from "./curve.js";
import { editor } from "./editor.js";

const DEEDS = { memorize: "Memorized", note: "Noted", revise: "Edited", forget: "Forgotten", restore: "Restored",
  confirm: "Confirmed", approve: "Approved", import: "Imported", consolidate: "Consolidated", supersede: "Superseded" };

function links(record) {
  const link = (relation, open, name, turn) => h("li", {}, badge(relation), opener("a", { open, turn }, name ?? open));
  return [
    ...(record.superseded_by ? [link("replaced by", record.superseded_by)] : []),
    ...(record.supersedes ?? []).map((id) => link("replaces", id)),
    ...record.refs.filter(({ kind }) => kind !== "code").map((ref) =>
      ref.kind === "episode"
        ? link("said in", ref.id, "a conversation", ref.turn)
        : link(ref.relation ?? "refers to", ref.id, ref.name)),
  ];
}

function history({ journal, versions }) {
  return [
    h("ol.history", {}, journal.toReversed().map((event) =>
      h("li", {}, h("span", {}, `${DEEDS[event.action] ?? event.action} by ${event.actor}`), when(event.at)))),
    versions.toReversed().map((version) =>
      h("details", {}, h("summary", {}, "Earlier version, ", when(version.written_at)), h("p.whole", {}, version.text))),
  ];
}

function body(record) {
  const edit = () => {
    const form = editor(record, () => (form.replaceWith(shown), shown.querySelector(".edit").focus()));
    shown.replaceWith(form);
    form.text.focus();
  };
  const shown = h("div", {}, h("p.whole", {}, prose(record.text)),
    h("div.buttons", {}, record.status === "archived"
      ? action("button.primary", "Restore", () => restore(record.id))
      : [action("button.edit", "Edit", edit), action("button", "Forget", () => forget(record.id))]));
  return shown;
}

export async function memory(record, overview, signal) {
  const codeRefs = record.refs.filter(({ kind }) => kind === "code");
  const named = { name: record.id };
  const [samples, code] = await Promise.all([
    record.status === "active" && get("curve", named, signal),
    codeRefs.length && overview.sees_checkout
      ? get("code", named, signal)
      : { code: codeRefs.map((ref) => ({ ref, lines: [], more: 0 })), changes: [] },
  ]);
  const use = record.last_accessed
    ? `${count(record.access_count, "recall")}, the last ${ago(record.last_accessed)}`
    : "never recalled";
  const linked = links(record);
  return [
    h("h2.name", { title: record.id }, record.name),
    h("div.facts", {}, facts(record), record.pinned && badge("pinned"),
      [...(record.for_paths ?? []), ...(record.for_commands ?? [])].map((moment) => badge(`for ${moment}`))),
    body(record),
    record.status === "inbox" && section("Attention", percent(record.attention), meter("Attention", record.attention)),
    samples && section("Strength", `${percent(samples.unused[0].strength)} · ${use}`, curve(samples)),
    codeRefs.length > 0 && section("Linked code", null, linkedCode(code)),
    linked.length > 0 && section("Links", null, h("ul.links", {}, linked)),
    record.journal.length + record.versions.length > 0 && section("History", null, history(record)),
  ];
}
