// Three queues that want a person's word: stale, conflicting and unconfirmed memories.

import { action, change, forget } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { clip, number, percent } from "../format.js";
import { codeChange } from "../panel/code.js";
import { editLink, empty, heading, memoryRow, opener, rowsOf, rowsWanted, tabs } from "../parts.js";

const buttons = (...children) => h("div.buttons", {}, children);

const stale = (memory) =>
  h("article.case", {}, memoryRow(memory), memory.changes.map(codeChange),
    buttons(
      action("button.primary", "Still true", () => change("confirm", { name: memory.id }, "Confirmed against today's code.")),
      editLink("a.button", memory.id),
      action("button", "Forget", () => forget(memory.id))));

function settle(kept, other, both, message) {
  const pair = { keep: kept.id, other: [other.id] };
  return change("settle", { ...pair, both }, message, ["settle", { ...pair, undo: true }]);
}

function conflict({ earlier, later, likelihood }) {
  const side = (label, kept, other) =>
    h("div", {}, h("h3", {}, label), memoryRow(kept),
      buttons(action("button", "Keep this one", () => settle(kept, other, false, "The other is archived.")), editLink("a.button", kept.id)));
  return h("article.case", {},
    h("div.pair", {}, side("Earlier", earlier, later), side(`Later · ${percent(likelihood)} likely to replace it`, later, earlier)),
    buttons(action("button.quiet", "Both are true", () => settle(later, earlier, true, "Both stand."))));
}

/** A memory that is confirmed is here only for the curator's proposal, and discarding that keeps the memory. */
function unconfirmed(memory) {
  const named = { name: memory.id };
  const takeBack = ["unapprove", { ...named, other: memory.supersedes.map(({ id }) => id) }];
  return h("article.case", {}, memoryRow(memory),
    memory.reason && h("p.aside", {}, memory.reason),
    memory.supersedes.map((old) => h("p.aside", {}, "Would replace ", opener("a", { open: old.id }, clip(old.text, 120)))),
    buttons(
      action("button.primary", "Approve", () => change("approve", named, "Approved.", takeBack)),
      editLink("a.button", memory.id),
      action("button", "Discard", () => change("discard", named, "Discarded.", memory.confirmed ? takeBack : ["restore", named])),
      memory.episode && opener("a.button.quiet", { open: memory.episode, turn: memory.turn }, "Where it was said")));
}

export async function review(route, overview, signal) {
  const [outdated, conflicting, captured] = await Promise.all([
    overview.sees_checkout ? get("stale", {}, signal) : { memories: [] },
    get("conflicts", {}, signal),
    get("review", {}, signal),
  ]);
  const queues = [
    { name: "Stale", items: outdated.memories, draw: stale, nothing: overview.sees_checkout
      ? empty("Nothing is stale", "When code that a memory refers to changes or goes, the memory waits here with the difference.")
      : empty("This server cannot see your code", "Check for stale memories in your own checkout:", "mnemo reflect --stale") },
    { name: "Conflicting", items: conflicting.conflicts, draw: conflict,
      nothing: empty("No conflicts", "When a newer memory probably replaces an older one, you choose here.") },
    { name: "Unconfirmed", items: captured.pending, draw: unconfirmed,
      nothing: empty("Nothing to confirm", "Rules that mnemo picks up from your conversations wait here for your approval.") },
  ];
  const queue = queues.find(({ name }) => name === route.queue) ?? queues.find(({ items }) => items.length) ?? queues[0];
  const wanted = rowsWanted(route);
  return [
    heading("Review", "Memories that may be wrong until you say otherwise"),
    tabs({ queue: queue.name }, "queue", queues.map(({ name, items }) => [name, [name, h("span.count", {}, number(items.length))]])),
    queue.items.length ? rowsOf(route, queue.items.slice(0, wanted).map(queue.draw), queue.items.length > wanted) : queue.nothing,
  ];
}
