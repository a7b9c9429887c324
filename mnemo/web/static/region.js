// A part of the page that is drawn from a reply. Only the latest request is ever shown.

import { put } from "./dom.js";
import { failed } from "./parts.js";

export class Region {
  #key;
  #length;
  #request;
  #drawn;

  constructor(element) {
    this.element = element;
  }

  clear() {
    this.#key = null;
    this.#request?.abort();
    put(this.element);
  }

  /** Draws what `render(signal)` gives, unless `key` is shown already. Under the same key it keeps its place. */
  show(key, length, render, again) {
    const isNew = key !== this.#key;
    if (isNew || again || length !== this.#length) this.#drawn = this.#draw(render, isNew);
    [this.#key, this.#length] = [key, length];
    return this.#drawn;
  }

  async #draw(render, isNew) {
    this.#request?.abort();
    const { signal } = (this.#request = new AbortController());
    const { element } = this;
    element.ariaBusy = "true";
    const children = await render(signal).catch(failed);
    if (signal.aborted) return;
    const [focused, top] = [document.activeElement, element.scrollTop];
    const hadFocus = element.contains(focused);
    put(element, children);
    element.ariaBusy = null;
    element.scrollTop = isNew ? 0 : top;
    if (isNew) element.querySelector(".cited")?.scrollIntoView({ block: "center" });
    const wanted = element.querySelector("[data-focus]");
    if (hadFocus && (wanted || !focused.isConnected)) (wanted ?? element).focus({ preventScroll: true });
  }
}
