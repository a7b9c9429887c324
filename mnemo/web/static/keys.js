// Keyboard shortcuts. index.html lists them.

import { $ } from "./dom.js";
import { go, here } from "./route.js";

function step(by) {
  const items = [...$("#view").querySelectorAll("a[data-open]:not(.button)")];
  const focused = items.indexOf(document.activeElement);
  const from = focused < 0 ? items.findIndex((item) => item.ariaCurrent) : focused;
  (from + by < 0 ? $("#search") : items[from + by])?.focus();
}

const SHORTCUTS = {
  "/": () => ($("#search").focus(), $("#search").select()),
  "?": () => $("#keys").showModal(),
  j: () => step(1),
  k: () => step(-1),
  n: () => go(here({ open: "new" })),
  e: () => $("#panel .edit")?.click(),
  Escape: () => go(here({ open: null })),
};

function shortcut({ key, target }) {
  if (target === $("#search") && key === "ArrowDown") return () => $("#view a[data-open]")?.focus();
  if (target.matches("input, textarea, select") || $("#keys").open) return null;
  if (target.matches("#view a[data-open]") && key === "ArrowDown") return SHORTCUTS.j;
  if (target.matches("#view a[data-open]") && key === "ArrowUp") return SHORTCUTS.k;
  if (/^[1-8]$/.test(key)) return () => $("nav").children[key - 1]?.click();
  return SHORTCUTS[key];
}

export function startKeys() {
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.defaultPrevented || $("#app").hidden) return;
    const run = shortcut(event);
    if (run) event.preventDefault();
    run?.();
  });
}
