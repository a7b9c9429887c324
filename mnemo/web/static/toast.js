// Short messages that go away by themselves.

import { $, h, prose } from "./dom.js";

const SECONDS = 8;
const showing = new Set();

export function toast(text, { tone = "plain", undo } = {}) {
  const message = h(`div.toast.${tone}`, {}, h("span", {}, prose(text)));
  if (undo) message.append(h("button", { onclick: () => (message.remove(), undo()) }, "Undo"));
  $("#toasts").append(message);
  setTimeout(() => message.remove(), SECONDS * 1000);
}

/** A degraded mode is named in every reply, and is shown once in a while. */
export function warn(text) {
  if (showing.has(text)) return;
  showing.add(text);
  setTimeout(() => showing.delete(text), 4 * SECONDS * 1000);
  toast(text, { tone: "warn" });
}
