// A part of the page that is drawn from a reply. Only the latest request is ever shown.

import { put } from "./dom.js";
import { failed } from "./parts.js";

export class Region {
  #key;
  #request;

  constructor(element) {
    this.element = element;
  }

  /** Draws unless `key` is already shown. `render(signal)` gives the children. */
  async show(key, render, { again = false } = {}) {
    const isNew = key !== this.#key;
    if (!isNew && !again) return;
    this.#key = key;
    this.#request?.abort();
    const { signal } = (this.#request = new AbortController());
    this.element.ariaBusy = "true";
    const children = await render(signal).catch(failed);
    if (signal.aborted) return;
    const hadFocus = this.element.contains(document.activeElement);
    put(this.element, children);
    this.element.ariaBusy = null;
    if (isNew) this.element.scrollTop = 0;
    const wanted = this.element.querySelector(`[data-focus="${isNew ? "on-open" : "on-change"}"]`);
    if (hadFocus) (wanted ?? this.element).focus({ preventScroll: true });
  }
}
