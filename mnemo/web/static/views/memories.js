// Long-term memories, the newest first, and the archive.

import { action } from "../actions.js";
import { get } from "../api.js";
import { count } from "../format.js";
import { empty, heading, memoryRow, paged, tabs } from "../parts.js";
import { go, here } from "../route.js";

const PAGE = 50;
const SHELVES = [["", "All"], ["feedback", "Feedback"], ["project", "Project"], ["user", "User"],
  ["reference", "Reference"], ["archived", "Archive"]];

function nothing(shelf) {
  if (shelf === "archived") return empty("The archive is empty", "What is forgotten, superseded or faded waits here, and can be restored.");
  return empty(
    shelf ? `No ${shelf} memories yet` : "No memories yet",
    "Write one here or in a terminal. After `mnemo install`, your agents add their own as you work.",
    `mnemo memorize ${shelf ? `-t ${shelf} ` : ""}"Deploys go out on Tuesdays"`,
  );
}

export async function memories(route, overview, signal) {
  const { shelf } = route;
  const filter = shelf === "archived" ? { archived: true } : shelf ? { types: shelf } : {};
  const load = (offset) => get("reflect", { ...filter, level: "both", limit: PAGE, offset }, signal);
  const first = await load(0);
  return [
    heading("Memories", `${count(first.total, "memory", "memories")}, the newest first`,
      action("button.primary", "New memory", () => go(here({ open: "new" })))),
    tabs(route, "shelf", SHELVES),
    first.total
      ? paged(first.memories, PAGE, async (offset) => (await load(offset)).memories, (page) => page.map(memoryRow))
      : nothing(shelf),
  ];
}
