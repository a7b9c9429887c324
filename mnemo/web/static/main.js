// Signs in, and draws the view and the panel that the address names.

import { chooseProject, get, hasToken, setToken } from "./api.js";
import { $ } from "./dom.js";
import { startKeys } from "./keys.js";
import { panel } from "./panel/panel.js";
import { Region } from "./region.js";
import { current, go, href } from "./route.js";
import { drawSidebar, markView, startSidebar } from "./sidebar.js";
import { toast } from "./toast.js";
import { consolidate } from "./views/consolidate.js";
import { inbox } from "./views/inbox.js";
import { map } from "./views/map.js";
import { memories } from "./views/memories.js";
import { review } from "./views/review.js";
import { search } from "./views/search.js";
import { timeline } from "./views/timeline.js";

const VIEWS = new Map(Object.entries({ memories, inbox, map, timeline, review, consolidate, search }));
const TYPING_PAUSE_MS = 90;

const middle = new Region($("#view"));
const side = new Region($("#panel"));
let overview;
let opened;

async function draw(options) {
  const route = current();
  const { open, turn, ...viewed } = route;
  const view = VIEWS.get(route.view) ?? memories;
  markView(route);
  if (document.activeElement !== $("#search")) $("#search").value = route.q ?? "";
  movePanel(open);
  await Promise.all([
    middle.show(href(viewed), (signal) => view(route, overview, signal), options),
    side.show(`${open} ${turn}`, async (signal) => open && panel(route, overview, signal), {
      again: options?.again && !$("#panel form"), // What someone is typing is never drawn over.
    }),
  ]);
  $("#panel .cited")?.scrollIntoView({ block: "center" });
  for (const link of $("#view").querySelectorAll("a[data-open]")) {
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

async function recount() {
  overview = { stale: overview?.stale ?? 0, ...(await get("overview")) };
  drawSidebar(current(), overview);
}

async function refresh() {
  await recount();
  document.title = `${overview.project.name} · mnemo`;
  $("#sign-in").hidden = true;
  $("#app").hidden = false;
  await draw({ again: true });
  // Last, since it reads every file that a memory refers to.
  overview.stale = overview.sees_checkout ? (await get("stale")).memories.length : 0;
  drawSidebar(current(), overview);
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
    history.replaceState(null, "", href({ view: "memories" }));
  }
  if (!hasToken()) return signIn();
  await refresh().catch((error) => {
    if (error.code === "forbidden") chooseProject("");
    if (error.code !== "unauthorized") signIn(`${error.message} ${error.hint ?? ""}`);
  });
}

function startSearch() {
  let pause;
  $("#search").addEventListener("input", ({ target }) => {
    clearTimeout(pause);
    const route = target.value.trim() ? { view: "search", q: target.value } : { view: "memories" };
    pause = setTimeout(() => go(route, { replace: current().view === "search" }), TYPING_PAUSE_MS);
  });
  $("#search").addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter") $("#view a[data-open]")?.click();
    if (key === "Escape" && !target.value) $("#view").focus();
  });
}

addEventListener("hashchange", () => (overview && !location.hash.startsWith("#token=") ? draw() : start()));
addEventListener("changed", refresh);
document.addEventListener("visibilitychange", () => overview && !document.hidden && recount());
addEventListener("signed-out", () => signIn("That token no longer works. Each start of the server prints a new link."));
addEventListener("unhandledrejection", (event) => {
  if (!event.reason.hint) return;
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
