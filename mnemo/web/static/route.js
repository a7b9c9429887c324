// The address, as #/VIEW?project=ID&q=...&open=ID, is the view's whole state, so Back, reload and a new tab work.

export function current() {
  const [path, query] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), view: path.slice(1) || "memories" };
}

/** A route stays in the present project unless it names another. */
export function href({ view, ...fields }) {
  const given = Object.entries({ project: current().project, ...fields }).filter(([, value]) => value);
  return `#/${view}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

export function go(route, { replace = false } = {}) {
  if (replace) location.replace(href(route));
  else location.hash = href(route);
}

/** The fields that belong to the panel. */
export const CLOSED = { open: null, turn: null, line: null, edit: null, turns: null };

/** This address with some fields changed. Opening something forgets how the last thing was open. */
export const here = (changes) => ({ ...current(), ...("open" in changes && CLOSED), ...changes });
