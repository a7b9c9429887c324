// Working memory: one slot for each note that a level can hold, by attention.

import { change } from "../actions.js";
import { get } from "../api.js";
import { h, prose } from "../dom.js";
import { draftOf } from "../drafts.js";
import { clip, percent } from "../format.js";
import { facts, heading, meter, opener, tabs } from "../parts.js";
import { toast } from "../toast.js";

const MOST_EMPTY_SLOTS = 20;
const jotters = new Map();

function slot(note, position) {
  const rank = h("span.rank", {}, String(position + 1));
  if (!note) return h("li", {}, h("div.slot.free", {}, rank, position ? "Free" : "Nothing is on your mind. Jot a lead or a hunch above."));
  return h("li", {}, opener("a.slot", { open: note.id }, rank,
    h("div", {}, h("div.text", {}, prose(clip(note.text))), h("div.facts", {}, facts(note))),
    h("div.attention", {}, h("strong", {}, percent(note.attention)), meter("Attention", note.attention))));
}

/** One form for each place, which outlasts the drawing of the list so that no key is lost. Notes are sent in order. */
function jotter(project, level) {
  const place = `${project} ${level}`;
  if (jotters.has(place)) return jotters.get(place);
  const draft = draftOf(`note ${level}`);
  const keep = () => (input.value ? draft.write({ text: input.value }) : draft.drop());
  const input = h("input", { "aria-label": "Note", placeholder: "Jot a note", value: draft.read()?.text, oninput: keep });
  let sent = Promise.resolve();
  const onsubmit = (event) => {
    event.preventDefault();
    const text = input.value;
    if (!text.trim()) return;
    input.value = "";
    const noted = sent.then(() => change("note", { project, text, level }));
    sent = noted.catch(() => (input.value = `${text} ${input.value}`.trim())).then(keep);
    noted.then(({ displaced }) => displaced.forEach((note) => toast(`Moved to long-term memory: ${clip(note.text, 80)}`)));
  };
  return jotters.set(place, h("form.jot.writes", { onsubmit }, input, h("button.primary", {}, "Add"))).get(place);
}

export async function inbox(route, overview, signal) {
  const level = route.level ?? "project";
  const notes = (await get("reflect", { level, limit: 1 }, signal)).inbox;
  const length = Math.max(notes.length, Math.min(overview.capacity, MOST_EMPTY_SLOTS));
  return [
    heading("Inbox", `${notes.length} of ${overview.capacity} slots, by attention. A note that is pushed out goes to long-term memory.`),
    tabs(route, "level", [["project", "This project"], ["global", "Global"]]),
    jotter(route.project, level),
    h("ol.slots", {}, Array.from({ length }, (_, position) => slot(notes[position], position))),
  ];
}
