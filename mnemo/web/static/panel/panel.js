// The panel beside the view: a memory, a conversation, a commit, lines of code, or the form for a new memory.

import { get } from "../api.js";
import { h } from "../dom.js";
import { failed } from "../parts.js";
import { go, here } from "../route.js";
import { commit, file } from "./code.js";
import { conversation } from "./conversation.js";
import { composer } from "./editor.js";
import { memory } from "./memory.js";

async function content(route, overview, signal) {
  if (route.line) return file(route, signal);
  if (route.open === "new") return composer(overview);
  const shown = await get("show", { name: route.open, history: true }, signal);
  if (shown.kind === "commit") return commit(shown);
  return "session" in shown ? conversation(shown, route, signal) : memory(shown, route, overview, signal);
}

export async function panel(route, overview, signal) {
  return [
    h("button.quiet.close", { "aria-label": "Close", onclick: () => go(here({ open: null })) }, "✕"),
    await content(route, overview, signal).catch(failed),
  ];
}
