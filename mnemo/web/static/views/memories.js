// Long-term memories, the newest first, and the archive.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { empty, heading, memoryRow, rowsOf, rowsWanted, tabs } from "../parts.js";
import { go, here } from "../route.js";

const SHELVES = [["", "All"], ["feedback", "Feedback"], ["project", "Project"], ["user", "User"],
  ["reference", "Reference"], ["global", "Global"], ["archived", "Archive"]];

function nothing(shelf) {
  if (shelf === "archived") return empty("The archive is empty", "What is forgotten, superseded or faded waits here, and can be restored.");
  return empty(
    shelf ? `No ${shelf} memories yet` : "No memories yet",
    "Write one here or in a terminal. After `mnemo install`, your agents add their own as you work.",
    `mnemo memorize ${shelf === "global" ? "--global " : shelf ? `-t ${shelf} ` : ""}"Deploys go out on Tuesdays"`,
  );
}

export async function memories(route, overview, signal) {
  const { shelf } = route;
  const filter = { archived: { archived: true }, global: { level: "global" } }[shelf] ?? { types: shelf };
  const { memories: listed, total } = await get("reflect", { level: "both", ...filter, limit: rowsWanted(route) }, signal);
  return [
    heading("Memories", `${count(total, "memory", "memories")}, the ${shelf === "archived" ? "last archived" : "newest"} first`,
      h("button.primary.writes", { onclick: () => go(here({ open: "new" })) }, "New memory")),
    tabs(route, "shelf", SHELVES),
    total ? rowsOf(route, listed.map(memoryRow), listed.length < total) : nothing(shelf),
  ];
}
