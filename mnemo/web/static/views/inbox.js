// Working memory: one slot for each note that a level can hold, by attention.

import { change, whileBusy } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { clip, percent } from "../format.js";
import { facts, heading, meter, opener, prose, tabs } from "../parts.js";
import { toast } from "../toast.js";

const MOST_EMPTY_SLOTS = 20;

function slot(note, position) {
  const rank = h("span.rank", {}, String(position + 1));
  if (!note) return h("li", {}, h("div.slot.free", {}, rank, position ? "Free" : "Nothing is on your mind. Jot a lead or a hunch above."));
  return h("li", {}, opener("a.slot", { open: note.id }, rank,
    h("div", {}, h("p.text", {}, prose(clip(note.text))), h("div.facts", {}, facts(note))),
    h("div.attention", {}, h("strong", {}, percent(note.attention)), meter("Attention", note.attention))));
}

function jotter(level) {
  const input = h("input", { "aria-label": "Note", placeholder: "Jot a note", required: true, "data-focus": "on-change" });
  const onsubmit = (event) => {
    event.preventDefault();
    whileBusy(event.target, async () => {
      const { displaced } = await change("note", { text: input.value, level });
      for (const note of displaced) toast(`Moved to long-term memory: ${clip(note.text, 80)}`);
    });
  };
  return h("form.jot.writes", { onsubmit }, input, h("button.primary", {}, "Add"));
}

export async function inbox(route, overview, signal) {
  const level = route.level ?? "project";
  const notes = (await get("reflect", { level, limit: 1 }, signal)).inbox;
  const length = Math.max(notes.length, Math.min(overview.capacity, MOST_EMPTY_SLOTS));
  return [
    heading("Inbox", `${notes.length} of ${overview.capacity} slots, by attention. A note that is pushed out goes to long-term memory.`),
    tabs(route, "level", [["project", "This project"], ["global", "Global"]]),
    jotter(level),
    h("ol.slots", {}, Array.from({ length }, (_, position) => slot(notes[position], position))),
  ];
}
