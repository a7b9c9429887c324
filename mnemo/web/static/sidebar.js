// The list of views with their counts, the project, the drafts, and the theme.

import { setToken } from "./api.js";
import { $, h, put, svg } from "./dom.js";
import { drafts, dropDrafts } from "./drafts.js";
import { clip, number } from "./format.js";
import { current, go, href } from "./route.js";

const THEME = "mnemo.theme";
const LINKS = [
  ["memories", "Memories", "M4 5h12M4 10h12M4 15h7", (o) => o.memories],
  ["inbox", "Inbox", "M3 11l2-7h10l2 7v5H3zm0 0h4l1 2h4l1-2h4", (o) => o.inbox],
  ["map", "Map", "M7 6a2 2 0 1 0 0 .01M17 8a2 2 0 1 0 0 .01M10 15a2 2 0 1 0 0 .01M7 6.500l6 1M5.600 8l1.800 5", () => 0],
  ["timeline", "Timeline", "M17 10a7 7 0 1 0 0 .01M10 6v4l3 2", (o) => o.episodes],
  ["review", "Review", "M17 10a7 7 0 1 0 0 .01M7 10l2 2 4-4", (o) => (o.stale ?? 0) + o.conflicts + o.unconfirmed],
  ["consolidate", "Consolidate", "M16.500 12A7 7 0 0 1 8 3.500a7 7 0 1 0 8.500 8.500z", () => 0],
  ["start", "Start-up", "M6 4l10 6-10 6z", () => 0],
  ["sources", "Sources", "M5 3h7l3 3v11H5zM8 9h4M8 13h4", () => 0],
];

export function drawSidebar(overview) {
  LINKS.forEach(([, , , count], position) =>
    put($("nav").children[position].querySelector(".count"), count(overview) > 0 && number(count(overview))));
  const isShared = (name) => overview.projects.filter((project) => project.name === name).length > 1;
  put($("#project"), overview.projects.map(({ id, name, place }) => h("option", { value: id }, isShared(name) ? `${name} (${place})` : name)));
  $("nav").dataset.project = overview.project.id;
  put($("#user"), overview.user, overview.read_only && " · read-only");
  document.body.classList.toggle("read-only", overview.read_only);
  drawDrafts(overview);
  markView(current());
}

export function drawDrafts({ projects }) {
  const link = ({ project, subject, text }) => {
    const level = /^note (\w+)/.exec(subject)?.[1];
    const route = level ? { view: "inbox", level } : { view: "memories", open: subject, edit: "1" };
    const name = projects.find(({ id }) => id === project)?.name;
    return name && h("li", {}, h("a", { href: href({ ...route, project }) }, `Draft in ${name}: ${clip(text, 40)}`));
  };
  put($("#drafts"), drafts().map(link));
}

/** The name, the links and the counts are those of the project in the address, even while it cannot be read. */
export function markView(route) {
  $("#project").value = route.project ?? $("nav").dataset.project;
  document.title = `${$("#project").selectedOptions[0]?.text ?? "No such project"} · mnemo`;
  $("nav").classList.toggle("uncounted", $("#project").value !== $("nav").dataset.project);
  for (const link of $("nav").children) {
    link.href = href({ view: link.dataset.view });
    link.ariaCurrent = link.dataset.view === route.view ? "page" : null;
  }
}

export function startSidebar() {
  put($("nav"), LINKS.map(([view, label, icon]) =>
    h("a", { "data-view": view }, svg("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: icon })), label, h("span.count"))));
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => {
    root.dataset.theme = localStorage.getItem(THEME) ?? (system.matches ? "dark" : "light");
    $("#theme").textContent = root.dataset.theme === "dark" ? "Light" : "Dark";
    dispatchEvent(new Event("themed"));
  };
  apply();
  system.addEventListener("change", apply);
  $("#theme").addEventListener("click", () => {
    // Going back to the system's theme means following it again.
    if ((root.dataset.theme === "dark") === system.matches) localStorage.setItem(THEME, system.matches ? "light" : "dark");
    else localStorage.removeItem(THEME);
    apply();
  });
  $("#project").addEventListener("change", ({ target }) => go({ view: "memories", project: target.value }));
  $("#show-keys").addEventListener("click", () => $("#keys").showModal());
  $("#sign-out").addEventListener("click", () => {
    if (drafts().length && !confirm("Signing out discards your drafts. Go on?")) return;
    dropDrafts();
    setToken("");
    location.reload();
  });
}
