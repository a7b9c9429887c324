// Conversations, day by day, the latest first.

import { get } from "../api.js";
import { h } from "../dom.js";
import { clock, count, weekday } from "../format.js";
import { badge, empty, heading, opener, paged, tabs } from "../parts.js";

const PAGE = 50;

const entry = (episode) =>
  opener("a.row.moment", { open: episode.id },
    h("time", { datetime: episode.ended_at }, clock(episode.ended_at)),
    h("div", {},
      h("p.text", {}, episode.title ?? episode.session),
      h("div.facts", {},
        episode.host && badge(episode.host),
        episode.branch && h("code", {}, episode.branch),
        episode.turn_count ? count(episode.turn_count, "turn") : "A written report")));

export async function timeline(route, overview, signal) {
  const archived = Boolean(route.archived);
  const load = async (offset) => (await get("episodes", { archived, limit: PAGE, offset }, signal)).episodes;
  let shownDay;
  const byDay = (episodes) => episodes.flatMap((episode) => {
    const day = weekday(episode.ended_at);
    const title = day === shownDay ? [] : [h("h2.day", {}, day)];
    shownDay = day;
    return [...title, entry(episode)];
  });
  const first = await load(0);
  const nothing = archived
    ? empty("No forgotten conversations", "A conversation that you forget waits here, and can be restored.")
    : empty("No conversations yet", "After `mnemo install`, what you and your agents say is kept here. Bring in earlier ones with:", "mnemo import --from claude");
  return [
    heading("Timeline", "What was said in this project's conversations, word for word"),
    tabs(route, "archived", [["", "Conversations"], ["1", "Archive"]]),
    first.length ? paged(first, PAGE, load, byDay) : nothing,
  ];
}
