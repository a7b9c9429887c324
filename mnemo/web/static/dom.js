// The only way that this view makes elements. A string child always becomes a text node.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

/** `tag` may carry classes, as in "span.badge.warn". */
export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.classList.add(...classes);
  return fill(element, attributes, children);
}

export function svg(name, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

/** Replace the children, leaving out what is false or missing. One that stays is not touched, so typing goes on in it. */
export function put(element, ...children) {
  const wanted = children.flat(Infinity).filter((child) => child !== false && child != null);
  const staying = wanted.findIndex((child) => child.parentNode === element);
  if (staying < 0) {
    element.replaceChildren(...wanted);
    return element;
  }
  for (const child of [...element.childNodes]) if (child !== wanted[staying]) child.remove();
  element.prepend(...wanted.slice(0, staying));
  element.append(...wanted.slice(staying + 1));
  return element;
}

/** Text in which `backticks` and fences mark code. */
export const prose = (text) =>
  text.split(/^ *```.*\n([^]*?)\n *``` *$\n?/m).flatMap((part, position) =>
    position % 2 ? h("pre.snippet", {}, part) : part.split(/`([^`\n]+)`/).map((piece, at) => (at % 2 ? h("code", {}, piece) : piece)));

export const $ = (selector) => document.querySelector(selector);
