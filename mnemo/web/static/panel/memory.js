// One memory: its text, strength, code, links and history.

import { action, change, forget, pin, restore } from "../actions.js";
import { get } from "../api.js";
import { $, h, prose } from "../dom.js";
import { draftOf } from "../drafts.js";
import { ago, count, percent } from "../format.js";
import { badge, facts, meter, opener, section, when } from "../parts.js";
import { go, here, href } from "../route.js";
import { linkedCode } from "./code.js";
import { curve } from "./curve.js";
import { editor } from "./editor.js";

const DEEDS = { memorize: "Memorized", note: "Noted", revise: "Edited", forget: "Forgotten", restore: "Restored",
  confirm: "Confirmed", approve: "Approved", import: "Imported", consolidate: "Consolidated", supersede: "Superseded",
  unapprove: "Put back for review", settle: "Settled", share: "Shared", unshare: "No longer shared", capture: "Captured" };
const RELATIONS = { similar: "is like", siblings: "stands beside", conflicts: "conflicts with", associated: "recalled with" };

function links(record, signal) {
  const link = (relation, open, name, turn) => h("li", {}, badge(relation), opener("a", { open, turn }, name));
  const named = (relation, id) =>
    get("show", { name: id }, signal).then(({ name }) => link(relation, id, name), () => h("li", {}, badge(relation), "one that is gone"));
  return Promise.all([
    ...(record.superseded_by ? [named("replaced by", record.superseded_by)] : []),
    ...(record.supersedes ?? []).map((id) => named("replaces", id)),
    ...record.refs.filter(({ kind }) => kind !== "code").map((ref) => {
      if (ref.kind === "episode") return link("said in", ref.id, "a conversation", ref.turn);
      const relation = RELATIONS[ref.relation] ?? "refers to";
      return ref.name ? link(relation, ref.id, ref.name) : named(relation, ref.id);
    }),
  ]);
}

function past({ journal, versions }) {
  return [
    h("ol.history", {}, journal.toReversed().map((event) =>
      h("li", {}, h("span", {}, `${DEEDS[event.action] ?? event.action} by ${event.actor}`), when(event.at)))),
    versions.toReversed().map((version) =>
      h("details", {}, h("summary", {}, "Earlier version, ", when(version.written_at)), h("div.whole", {}, prose(version.text)))),
  ];
}

function body(record, overview) {
  const { id, shared, pinned } = record;
  const [verb, back] = shared ? ["unshare", "share"] : ["share", "unshare"];
  const move = () => change(verb, { name: id }, shared ? "It is yours alone again." : "Written to .mnemo/, for you to commit.", [back, { name: id }]);
  // At once, so that the keys which follow `e` land in the form.
  const edit = () => {
    history.replaceState(null, "", href(here({ edit: "1" })));
    shown.replaceWith(...editor(record));
    $("#panel textarea").focus();
  };
  const shown = h("div", {}, h("div.whole", {}, prose(record.text)),
    h("div.buttons", {}, record.status === "archived"
      ? action("button.primary", "Restore", () => restore(id))
      : [h("button.edit.writes", { onclick: edit }, "Edit"), action("button", "Forget", () => forget(id)),
        action("button", pinned ? "Unpin" : "Pin", () => pin(id, !pinned)),
        overview.sees_checkout && record.level === "project" && action("button", shared ? "Unshare" : "Share", move)]));
  return shown;
}

export async function memory(record, route, overview, signal) {
  if (!route.edit && draftOf(record.id).read() && !overview.read_only) go(here({ edit: "1" }), { replace: true });
  const codeRefs = record.refs.filter(({ kind }) => kind === "code");
  const named = { name: record.id };
  const [samples, code, linked] = await Promise.all([
    record.status === "active" && get("curve", named, signal),
    codeRefs.length && overview.sees_checkout
      ? get("code", named, signal)
      : { code: codeRefs.map((ref) => ({ ref, lines: [], more: 0 })), changes: [] },
    links(record, signal),
  ]);
  const use = record.last_accessed
    ? `${count(record.access_count, "recall")}, the last ${ago(record.last_accessed)}`
    : "never recalled";
  return [
    h("h2.name", { title: record.id }, record.name),
    h("div.facts", {}, facts(record)),
    route.edit && !overview.read_only ? editor(record) : body(record, overview),
    record.status === "inbox" && section("Attention", percent(record.attention), meter("Attention", record.attention)),
    samples && section("Strength", `${percent(samples.unused[0].strength)} · ${use}`, curve(samples)),
    codeRefs.length > 0 && section("Linked code", null, linkedCode(code)),
    linked.length > 0 && section("Links", null, h("ul.links", {}, linked)),
    record.journal.length + record.versions.length > 0 && section("History", null, past(record)),
  ];
}
