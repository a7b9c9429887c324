// Conversations, day by day, the latest first.

import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, count, weekday } from "../format.js";
import { badge, empty, heading, opener, rowsOf, rowsWanted, tabs } from "../parts.js";

const entry = (episode, time) =>
  opener("a.row.moment", { open: episode.id },
    h("time", { datetime: time }, clock(time)),
    h("div", {},
      h("p.text", {}, episode.title ?? episode.session),
      h("div.facts", {},
        episode.host && badge(episode.host),
        episode.branch && h("code", {}, episode.branch),
        episode.turn_count ? count(episode.turn_count, "turn") : "A written report")));

export async function timeline(route, overview, signal) {
  const archived = Boolean(route.archived);
  const limit = rowsWanted(route);
  const { conversations } = await get("timeline", { archived, limit }, signal);
  const hasMore = conversations.length === limit;
  // Days before the last conversation's end are complete only once the next page is there.
  const since = hasMore ? Date.parse(conversations.at(-1).conversation.ended_at) : -Infinity;
  const sittings = conversations
    .flatMap(({ conversation, times }) => [...Map.groupBy(times, weekday).values()].map(([time]) => ({ conversation, time })))
    .filter(({ time }) => Date.parse(time) >= since)
    .sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
  const days = [...Map.groupBy(sittings, ({ time }) => weekday(time))].map(([day, own]) =>
    [h("h2.day", {}, day), own.map(({ conversation, time }) => entry(conversation, time))]);
  const nothing = archived
    ? empty("No forgotten conversations", "A conversation that you forget waits here, and can be restored.")
    : empty("No conversations yet", "After `mnemo install`, what you and your agents say is kept here. Bring in earlier ones with:", "mnemo import --from claude");
  return [
    heading("Timeline", "What was said in this project's conversations, word for word"),
    tabs(route, "archived", [["", "Conversations"], ["1", "Archive"]]),
    days.length ? rowsOf(route, days, hasMore) : nothing,
  ];
}
