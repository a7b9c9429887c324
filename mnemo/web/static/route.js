// The address, as #/VIEW?q=...&open=ID, is the view's whole state, so Back and reload work.

export function current() {
  const [path, query] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), view: path.slice(1) || "memories" };
}

export function href({ view, ...fields }) {
  const query = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value)));
  return `#/${view}${query && "?"}${query}`;
}

export function go(route, { replace = false } = {}) {
  if (replace) location.replace(href(route));
  else location.hash = href(route);
}

/** This address with some fields changed. */
export const here = (changes) => ({ ...current(), turn: null, ...changes });
