// What the next conversation is told when it starts, and what does not fit.

import { action, pin } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { editLink, empty, heading, memoryRow, rowsOf, rowsWanted, tabs } from "../parts.js";

const card = (memory) =>
  h("article.case", {}, memoryRow(memory),
    h("div.buttons", {}, action("button", memory.pinned ? "Unpin" : "Pin", () => pin(memory.id, !memory.pinned)), editLink("a.button", memory.id)));

export async function start(route, overview, signal) {
  const limit = rowsWanted(route);
  const told = await get("start-up", { limit }, signal);
  const counted = (label, total) => [label, h("span.count", {}, number(total))];
  const parts = {
    left: () => (told.left_out.length
      ? [h("p.aside", {}, "These come when a prompt, a file or a command calls for them. Pin one to have it at every start."),
        rowsOf(route, told.left_out.map(card), told.left_out.length === limit && limit < told.left_out_total)]
      : empty("Everything fits", "What has no room at the start is listed here.")),
    text: () => h("pre.told", {}, told.text),
  };
  return [
    heading("Start-up", `The next conversation opens with ${count(told.bytes, "byte")}, less what its host loads by itself.`),
    tabs(route, "part", [["", counted("Told", told.shown.length)], ["left", counted("Left out", told.left_out_total)], ["text", "Word for word"]]),
    parts[route.part]?.() ?? (told.shown.length
      ? rowsOf(route, told.shown.map(card), false)
      : empty("Nothing to tell yet", "Pins, standing rules and the inbox open every conversation.")),
  ];
}
