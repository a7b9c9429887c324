// Three queues that want a person's word: stale, conflicting and unconfirmed memories.

import { action, change, forget, restore } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { clip, number } from "../format.js";
import { codeChange } from "../panel/code.js";
import { empty, heading, memoryRow, opener, paged, tabs } from "../parts.js";

const PAGE = 25;
const buttons = (...children) => h("div.buttons", {}, children);

const stale = (memory) =>
  h("article.case", {}, memoryRow(memory), memory.changes.map(codeChange),
    buttons(
      action("button.primary", "Still true", () => change("confirm", { name: memory.id }, "Confirmed against today's code.")),
      action("button", "Forget", () => forget(memory.id))));

function conflict({ earlier, later }) {
  const side = (label, kept, other) =>
    h("div", {}, h("h3", {}, label), memoryRow(kept),
      buttons(action("button", "Keep this one", () =>
        change("settle", { keep: kept.id, other: other.id }, "The other is archived.", () => restore(other.id)))));
  return h("article.case", {},
    h("div.pair", {}, side("Earlier", earlier, later), side("Later", later, earlier)),
    buttons(action("button.quiet", "Both are true", () =>
      change("settle", { keep: later.id, other: earlier.id, both: true }, "Both stand."))));
}

const unconfirmed = (memory) =>
  h("article.case", {}, memoryRow(memory),
    memory.reason && h("p.aside", {}, memory.reason),
    memory.supersedes.map((old) => h("p.aside", {}, "Would replace ", opener("a", { open: old.id }, clip(old.text, 120)))),
    buttons(
      action("button.primary", "Approve", () => change("approve", { name: memory.id }, "Approved.")),
      action("button", "Discard", () => change("discard", { name: memory.id }, "Discarded.", () => restore(memory.id))),
      memory.episode && opener("a.button.quiet", { open: memory.episode, turn: memory.turn }, "Where it was said")));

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
      nothing: empty("No conflicts", "When `consolidate` finds two memories that seem to contradict each other, you choose here.") },
    { name: "Unconfirmed", items: captured.pending, draw: unconfirmed,
      nothing: empty("Nothing to confirm", "Rules that mnemo picks up from your conversations wait here for your approval.") },
  ];
  const queue = queues.find(({ name }) => name === route.queue) ?? queues.find(({ items }) => items.length) ?? queues[0];
  const page = (offset) => queue.items.slice(offset, offset + PAGE);
  return [
    heading("Review", "Memories that may be wrong until you say otherwise"),
    tabs({ queue: queue.name }, "queue", queues.map(({ name, items }) => [name, [name, h("span.count", {}, number(items.length))]])),
    queue.items.length ? paged(page(0), PAGE, async (offset) => page(offset), (items) => items.map(queue.draw)) : queue.nothing,
  ];
}
