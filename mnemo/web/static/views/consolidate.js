// A preview of `consolidate`, and a button that runs it.

import { action, change } from "../actions.js";
import { post } from "../api.js";
import { h, prose } from "../dom.js";
import { ago, number, percent } from "../format.js";
import { empty, heading, opener } from "../parts.js";
import { toast } from "../toast.js";

const LISTED = 20;
const STEPS = [
  ["promoted", "Promote", "Notes that move from the inbox to long-term memory"],
  ["merged", "Merge", "Memories that another one already says in full", "into"],
  ["linked", "Link", "Memories on the same subject", "with"],
  ["strengthened", "Strengthen", "Memories recalled since the last time"],
  ["decayed", "Weaken", "Memories that have not come up for a while"],
  ["archived", "Archive", "Captured memories that have faded; they can be restored"],
  ["dropped", "Drop", "Cues that learning the code left in the inbox, and that nobody has used"],
  ["conflicts", "Review", "Newer memories that probably replace an older one. You settle them under Review", "replaces"],
];

const line = (entry, joint) =>
  h("li", {}, opener("a", { open: entry.id }, prose(entry.text)),
    entry.other && [` ${joint} `, opener("a", { open: entry.other }, prose(entry.other_text))],
    entry.strength != null && ` to ${percent(entry.strength)}`);

const section = (entries, [, title, meaning, joint]) =>
  h("section.step", {}, h("h2", {}, title), h("p", {}, meaning),
    h("ul", {}, entries.slice(0, LISTED).map((entry) => line(entry, joint)),
      entries.length > LISTED && h("li", {}, `and ${number(entries.length - LISTED)} more`)));

async function run() {
  const done = await change("consolidate");
  const counts = STEPS.filter(([step]) => done[step].length).map(([step]) => `${number(done[step].length)} ${step}`);
  toast(`Consolidated: ${counts.join(", ") || "nothing to do"}.`);
}

export async function consolidate(route, overview, signal) {
  if (overview.read_only) return empty("This token is read-only", "Consolidating needs a token that may write.");
  const plan = await post("consolidate", { dry_run: true }, signal);
  const due = STEPS.filter(([step]) => plan[step].length);
  const last = overview.last_consolidation ? `Last run: ${ago(overview.last_consolidation)}.` : "It has not run yet.";
  return [
    heading("Consolidate", `A preview; nothing changes until you run it. ${last}`, action("button.primary", "Run now", run)),
    h("div.tiles", {}, STEPS.map(([step, title]) =>
      h(plan[step].length ? "div.tile" : "div.tile.idle", {}, h("strong", {}, number(plan[step].length)), title))),
    due.length
      ? due.map((step) => section(plan[step[0]], step))
      : empty("Nothing to do", "Consolidating is mnemo's sleep: it promotes notes, links and merges memories, and lets unused ones fade."),
  ];
}
