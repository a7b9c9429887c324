// One conversation, turn by turn.

import { action, forget, restore } from "../actions.js";
import { h } from "../dom.js";
import { clock, count } from "../format.js";
import { badge, opener, paged, prose, section, when } from "../parts.js";

const PAGE = 100;
const BEFORE_CITED = 20;

export function conversation(episode, route) {
  const skipped = Math.max(0, episode.turns.findIndex(({ id }) => id === route.turn) - BEFORE_CITED);
  const page = (offset) => episode.turns.slice(skipped + offset, skipped + offset + PAGE);
  const turn = ({ id, speaker, time, text }) =>
    h(id === route.turn ? "div.turn.cited" : "div.turn", { "data-speaker": speaker },
      h("div.facts", {}, h("strong", {}, speaker), clock(time)), h("p.whole", {}, prose(text)));
  return [
    h("h2.name", {}, episode.title ?? episode.session),
    h("div.facts", {}, badge(episode.host ?? "conversation"), episode.branch && h("code", {}, episode.branch), when(episode.ended_at)),
    h("div.buttons", {},
      route.archived ? action("button.primary", "Restore", () => restore(episode.id)) : action("button", "Forget", () => forget(episode.id))),
    episode.report && section("Report", null, h("p.whole", {}, prose(episode.report))),
    episode.memories.length > 0 && section("Memories from it", null,
      h("ul.links", {}, episode.memories.map(({ id, name }) => h("li", {}, opener("a", { open: id }, name))))),
    episode.turns.length > 0 && section("Conversation", count(episode.turns.length, "turn"),
      skipped > 0 && opener("a", { open: episode.id }, "Read from the start"),
      paged(page(0), PAGE, async (offset) => page(offset), (turns) => turns.map(turn))),
  ];
}
