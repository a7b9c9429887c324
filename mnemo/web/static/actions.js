// Changes that a person makes. Each says what it did, and has the page drawn again.

import { post } from "./api.js";
import { h } from "./dom.js";
import { toast } from "./toast.js";

export async function change(verb, fields, message, undo) {
  const reply = await post(verb, fields);
  if (message) toast(message, { undo });
  dispatchEvent(new Event("changed"));
  return reply;
}

export const restore = (name) => change("restore", { name }, "Restored.");
export const forget = (name) => change("forget", { name }, "Forgotten. It stays in the archive.", () => restore(name));

/** A button that is off while its work runs, and hidden from a read-only token. */
export function action(tag, label, work) {
  const button = h(`${tag}.writes`, { type: "button" }, label);
  button.addEventListener("click", () => whileBusy(button, work));
  return button;
}

export async function whileBusy(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await work();
  } finally {
    element.ariaBusy = null;
  }
}
