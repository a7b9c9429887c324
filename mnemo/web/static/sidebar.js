// The list of views with their counts, the project, and the theme.

import { chooseProject, setToken } from "./api.js";
import { $, h, put, svg } from "./dom.js";
import { number } from "./format.js";
import { go, href } from "./route.js";

const THEME = "mnemo.theme";
const LINKS = [
  ["memories", "Memories", "M4 5h12M4 10h12M4 15h7", (o) => o.memories],
  ["inbox", "Inbox", "M3 11l2-7h10l2 7v5H3zm0 0h4l1 2h4l1-2h4", (o) => o.inbox],
  ["map", "Map", "M7 6a2 2 0 1 0 0 .01M17 8a2 2 0 1 0 0 .01M10 15a2 2 0 1 0 0 .01M7 6.500l6 1M5.600 8l1.800 5", () => 0],
  ["timeline", "Timeline", "M17 10a7 7 0 1 0 0 .01M10 6v4l3 2", (o) => o.episodes],
  ["review", "Review", "M17 10a7 7 0 1 0 0 .01M7 10l2 2 4-4", (o) => o.stale + o.conflicts + o.unconfirmed],
  ["consolidate", "Consolidate", "M16.500 12A7 7 0 0 1 8 3.500a7 7 0 1 0 8.500 8.500z", () => 0],
];

export function drawSidebar(route, overview) {
  const link = ([view, label, icon, count]) =>
    h("a", { href: href({ view }), "data-view": view },
      svg("svg", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: icon })),
      label,
      count(overview) > 0 && h("span.count", {}, number(count(overview))));
  const focused = [...$("nav").children].indexOf(document.activeElement);
  put($("nav"), LINKS.map(link)).children[focused]?.focus();
  put($("#project"), overview.projects.map(({ id, name }) =>
    h("option", { value: id, selected: id === overview.project.id }, name)));
  put($("#user"), overview.user, overview.read_only && " · read-only");
  document.body.classList.toggle("read-only", overview.read_only);
  markView(route);
}

export function markView(route) {
  for (const link of $("nav").children) link.ariaCurrent = link.dataset.view === route.view ? "page" : null;
}

export function startSidebar() {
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
  $("#project").addEventListener("change", (event) => {
    chooseProject(event.target.value);
    go({ view: "memories" });
    dispatchEvent(new Event("changed"));
  });
  $("#show-keys").addEventListener("click", () => $("#keys").showModal());
  $("#sign-out").addEventListener("click", () => {
    setToken("");
    location.reload();
  });
}
