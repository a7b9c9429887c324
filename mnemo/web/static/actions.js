// Changes that a person makes. Each says what it did, and has the page drawn again.

import { post } from "./api.js";
import { h } from "./dom.js";
import { current } from "./route.js";
import { toast } from "./toast.js";

const DOUBLE_CLICK_MS = 600;
const SAME_PLACE = 6;
let last = { timeStamp: -Infinity };

/** `undo` is the verb and the fields that take it back. */
export async function change(verb, fields, message, undo) {
  const { project } = current();
  const reply = await post(verb, { project, ...fields });
  const takeBack = undo && (() => change(undo[0], { project, ...undo[1] }, "Undone."));
  if (message) toast(message, { undo: takeBack });
  dispatchEvent(new Event("changed"));
  return reply;
}

export const restore = (name) => change("restore", { name }, "Restored.", ["forget", { name }]);
export const forget = (name) => change("forget", { name }, "Forgotten. It stays in the archive.", ["restore", { name }]);
export const pin = (name, on) => change("revise", { name, pin: on }, on ? "Pinned." : "Unpinned.", ["revise", { name, pin: !on }]);

/** The second half of a double click lands on whatever the first has put in that place. */
function isRepeat(click) {
  const distance = Math.hypot(click.clientX - last.clientX, click.clientY - last.clientY);
  return click.detail > 0 && click.timeStamp - last.timeStamp < DOUBLE_CLICK_MS && distance < SAME_PLACE;
}

addEventListener("click", (click) => {
  if (!isRepeat(click)) return;
  click.preventDefault();
  click.stopPropagation();
}, { capture: true });

/** A button that is off while its work runs, and hidden from a read-only token. */
export function action(tag, label, work) {
  const onclick = (click) => {
    last = click;
    whileBusy(button, work);
  };
  const button = h(`${tag}.writes`, { type: "button", onclick }, label);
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
