// The panel beside the view: a memory, a conversation, or the form for a new memory.

import { get } from "../api.js";
import { h } from "../dom.js";
import { failed } from "../parts.js";
import { go, here } from "../route.js";
import { conversation } from "./conversation.js";
import { composer } from "./editor.js";
import { memory } from "./memory.js";

async function content(route, overview, signal) {
  if (route.open === "new") return composer();
  const shown = await get("show", { name: route.open, history: true }, signal);
  return "session" in shown ? conversation(shown, route) : memory(shown, overview, signal);
}

export async function panel(route, overview, signal) {
  return [
    h("button.quiet.close", { "aria-label": "Close", onclick: () => go(here({ open: null })) }, "✕"),
    await content(route, overview, signal).catch(failed),
  ];
}
