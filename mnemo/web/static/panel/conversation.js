// One conversation, turn by turn, with what mnemo injected in between.

import { action, forget, pin, restore } from "../actions.js";
import { get } from "../api.js";
import { h, prose } from "../dom.js";
import { clock, count, day, number, percent } from "../format.js";
import { badge, editLink, more, opener, section, when } from "../parts.js";

const PAGE = 100;
const BEFORE_CITED = 20;
/** A host may write a prompt down only once its hook has answered. */
const HOOK_MS = 5000;
const MOMENTS = { start: "At the start", subagent: "For a subagent", prompt: "With this prompt",
  command: "Before a command", failure: "After a failure", file: "With a file" };

function entry({ id, kind, text, reason, probability, bytes, whole }) {
  const [open, turn] = id.split(":");
  const isMemory = kind === "memory";
  const why = [reason, probability < 1 && `${percent(probability)} likely`, count(bytes, "byte"), !whole && "cut short"];
  return h("li", {},
    isMemory && !text ? "A memory that has been purged" : opener("a", { open, turn }, text ? prose(text) : `An earlier ${kind}`),
    h("div.facts", {}, why.filter(Boolean).join(" · "),
      text && [action("button.small", "Pin", () => pin(id, true)), editLink("a.button.small", id),
        action("button.small", "Forget", () => forget(id))]));
}

const injected = ({ moment, memories, bytes }) =>
  h("details.injected", { open: memories.length <= 5 },
    h("summary", {}, `${MOMENTS[moment]}, mnemo gave ${count(memories.length, "entry", "entries")} in ${count(bytes, "byte")}`),
    h("ul", {}, memories.map(entry)));

/** For each turn, the injections that follow it. Those that came before the first turn are under -1. */
function placed(turns, injections) {
  return Map.groupBy(injections, ({ at, moment }) => {
    const time = Date.parse(at);
    if (moment !== "prompt") return turns.findLastIndex((turn) => Date.parse(turn.time) <= time);
    const distance = (turn) => (turn.speaker === "user" && Date.parse(turn.time) <= time + HOOK_MS ? Math.abs(Date.parse(turn.time) - time) : Infinity);
    return turns.reduce((best, turn, position) => (distance(turn) < (turns[best] ? distance(turns[best]) : Infinity) ? position : best), -1);
  });
}

export async function conversation(episode, route, signal) {
  const { turns } = episode;
  const told = await get("injections", { session: episode.session }, signal)
    .catch((error) => (error.code === "not_found" ? { conversations: [] } : Promise.reject(error)));
  const injections = told.conversations.filter(({ session }) => session === episode.session).flatMap((account) => account.injections);
  const after = placed(turns, injections);
  const bytes = injections.reduce((sum, injection) => sum + injection.bytes, 0);
  const first = Math.max(0, turns.findIndex(({ id }) => id === route.turn) - BEFORE_CITED);
  const length = Number(route.turns ?? PAGE);
  const turn = ({ id, speaker, time, text, files }, position) => [
    h(id === route.turn ? "div.turn.cited" : "div.turn", { "data-speaker": speaker },
      h("div.facts", {}, h("strong", {}, speaker), `${day(time)}, ${clock(time)}`), h("div.whole", {}, prose(text)),
      files && h("div.facts", {}, "Edited", files.map((path) => h("code", {}, path)))),
    after.get(first + position)?.map(injected),
  ];
  return [
    h("h2.name", {}, episode.title ?? episode.session),
    h("div.facts", {}, badge(episode.host ?? "conversation"), episode.archived && badge("forgotten", "warn"),
      episode.branch && h("code", {}, episode.branch), when(episode.ended_at)),
    h("div.buttons", {},
      episode.archived ? action("button.primary", "Restore", () => restore(episode.id)) : action("button", "Forget", () => forget(episode.id))),
    episode.report && section("Report", null, h("div.whole", {}, prose(episode.report))),
    episode.memories.length > 0 && section("Memories from it", null,
      h("ul.links", {}, episode.memories.map(({ id, name }) => h("li", {}, opener("a", { open: id }, name))))),
    turns.length > 0 && section("Conversation", count(turns.length, "turn") + (bytes ? ` · ${number(bytes)} bytes injected` : ""),
      first > 0 ? opener("a", { open: episode.id }, "Read from the start") : after.get(-1)?.map(injected),
      turns.slice(first, first + length).map(turn),
      first + length < turns.length && more("turns", length + PAGE)),
  ];
}
