// Signs in, and draws the view and the panel that the address names.

import { get, hasToken, setToken } from "./api.js";
import { $ } from "./dom.js";
import { keepDraftsOf } from "./drafts.js";
import { startKeys } from "./keys.js";
import { panel } from "./panel/panel.js";
import { Region } from "./region.js";
import { CLOSED, current, go, here, href } from "./route.js";
import { drawDrafts, drawSidebar, markView, startSidebar } from "./sidebar.js";
import { toast } from "./toast.js";
import { consolidate } from "./views/consolidate.js";
import { inbox } from "./views/inbox.js";
import { map } from "./views/map.js";
import { memories } from "./views/memories.js";
import { review } from "./views/review.js";
import { search } from "./views/search.js";
import { sources } from "./views/sources.js";
import { start as startUp } from "./views/start.js";
import { timeline } from "./views/timeline.js";

const VIEWS = new Map(Object.entries({ memories, inbox, map, timeline, review, consolidate, start: startUp, sources, search }));
const TYPING_PAUSE_MS = 90;

const middle = new Region($("#view"));
const side = new Region($("#panel"));
let overview;
let opened;

async function draw({ again = false } = {}) {
  const route = current();
  const { open, turn, line, edit, turns, rows } = route;
  const view = VIEWS.get(route.view) ?? memories;
  if (!route.project) return go(here({ project: overview.project.id }), { replace: true });
  markView(route);
  if (document.activeElement !== $("#search")) $("#search").value = route.q ?? "";
  movePanel(open);
  let counted;
  const known = () => (route.project === overview.project.id ? overview : (counted ??= recount()));
  if (route.project !== overview.project.id) [middle, side].forEach((region) => region.clear());
  await Promise.all([
    middle.show(href({ ...route, ...CLOSED, rows: null }), rows, async (signal) => view(route, await known(), signal), again),
    side.show([route.project, open, turn, line, edit].join(), turns, async (signal) => open && panel(route, await known(), signal),
      again && !((edit || open === "new") && $("#panel form"))), // What someone is typing is never drawn over.
  ]);
  for (const link of $("#view").querySelectorAll("a[data-open]")) {
    link.href = href(here(JSON.parse(link.dataset.target)));
    link.ariaCurrent = link.dataset.open === current().open ? "true" : null;
  }
}

/** Focus goes into the panel when it opens, and back to its item when it closes. */
function movePanel(open) {
  $("#panel").hidden = !open;
  if (open && open !== opened) $("#panel").focus();
  if (!open && opened && document.activeElement !== $("#search")) {
    ($("#view a[data-open][aria-current]") ?? $("#view")).focus();
  }
  opened = open;
}

/** A reply that arrives after the project was switched is not taken for the new one's. */
async function recount(fields) {
  const { project } = current();
  const counts = await get("overview", fields);
  if (project === current().project) {
    overview = counts;
    keepDraftsOf(counts.user);
    drawSidebar(counts);
    if (counts.sees_checkout) countStale(counts);
  }
  return counts;
}

/** Apart from the other counts, since it reads every file that a memory refers to. */
async function countStale(counts) {
  counts.stale = (await get("stale", { project: counts.project.id })).memories.length;
  if (counts === overview) drawSidebar(counts);
}

function signIn(problem = "") {
  overview = null;
  $("#app").hidden = true;
  $("#sign-in").hidden = false;
  $("#sign-in .problem").textContent = problem;
  $("#sign-in input").focus();
}

async function start() {
  const linked = /^#token=([\w-]+)/.exec(location.hash)?.[1];
  if (linked) {
    setToken(linked);
    history.replaceState(null, "", "#/memories");
  }
  if (!hasToken()) return signIn();
  try {
    // A token that does not reach the project in the address is still shown those that it does.
    await recount().catch((error) => (error.code === "forbidden" ? recount({ project: null }) : Promise.reject(error)));
  } catch (error) {
    return error.code === "unauthorized" || signIn(`${error.message} ${error.hint ?? ""}`);
  }
  $("#sign-in").hidden = true;
  $("#app").hidden = false;
  [middle, side].forEach((region) => region.clear());
  await draw();
}

function startSearch() {
  const box = $("#search");
  let pause;
  const look = () => {
    clearTimeout(pause);
    go(box.value.trim() ? { view: "search", q: box.value } : { view: "memories" }, { replace: current().view === "search" });
  };
  const lookSoon = ({ isComposing }) => {
    clearTimeout(pause);
    if (!isComposing) pause = setTimeout(look, TYPING_PAUSE_MS);
  };
  box.addEventListener("input", lookSoon);
  box.addEventListener("compositionend", lookSoon);
  box.addEventListener("keydown", async ({ key, isComposing }) => {
    if (key === "Escape" && !box.value) $("#view").focus();
    if (key !== "Enter" || isComposing || !box.value.trim()) return;
    const cue = box.value;
    look();
    await draw();
    if (cue === box.value) $("#view a[data-open]")?.click();
  });
}

addEventListener("hashchange", () => (overview && !location.hash.startsWith("#token=") ? draw() : start()));
addEventListener("changed", () => recount().then(() => draw({ again: true })));
for (const event of ["drafted", "storage"]) addEventListener(event, () => overview && drawDrafts(overview));
document.addEventListener("visibilitychange", () => overview && !document.hidden && dispatchEvent(new Event("changed")));
addEventListener("signed-out", () => signIn("That token no longer works. Each start of the server prints a new link."));
addEventListener("unhandledrejection", (event) => {
  if (event.reason.hint == null) return;
  event.preventDefault();
  toast(`${event.reason.message} ${event.reason.hint}`, { tone: "error" });
});
$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(event.target.token.value.trim());
  event.target.reset();
  start();
});
startSidebar();
startSearch();
startKeys();
start();
