// The map of memories, with a legend that also lists a topic's memories for the keyboard.

import { get } from "../api.js";
import { h, prose, put } from "../dom.js";
import { count, number } from "../format.js";
import { empty, heading, opener } from "../parts.js";
import { Plot, hue } from "./plot.js";

const LISTED = 200;
let plot;

export async function map(route, overview, signal) {
  const drawn = await get("map", {}, signal);
  const points = drawn.points.map(([id, text, topic, x, y, strength]) => ({ id, text, topic, x, y, strength }));
  if (!points.length) {
    return [heading("Map", "Like lies beside like"),
      empty("Nothing to map yet", "Memories appear here as dots, coloured by topic and joined by their refs.")];
  }
  const topics = drawn.topics.map((name) => name.toLowerCase().replaceAll(", ", " · "));
  const members = topics.map(() => []);
  for (const point of points) members[point.topic].push(point);
  const before = plot?.element.isConnected ? plot.topic : null;
  plot = new Plot({ points, edges: drawn.edges, names: topics, replaced: plot?.element.isConnected && plot }, signal);
  const listing = h("div.members");
  const legend = topics.map((name, topic) =>
    h("button.topic", { "--hue": hue(topic), "aria-pressed": "false", onclick: () => choose(topic) },
      name, h("span.count", {}, number(members[topic].length))));

  function choose(topic) {
    const chosen = plot.topic === topic ? null : topic;
    plot.highlight(chosen);
    legend.forEach((button, position) => (button.ariaPressed = String(position === chosen)));
    list((members[chosen] ?? []).toSorted((a, b) => b.strength - a.strength), LISTED);
  }

  function list(own, length) {
    put(listing, own.slice(0, length).map((point) => opener("a.row", { open: point.id }, h("div.text", {}, prose(point.text)))),
      own.length > length && h("button.more", { onclick: () => list(own, length + LISTED) }, "Show more"));
  }

  if (before != null && before < topics.length) choose(before);
  const shown = points.length < drawn.total ? `The strongest ${number(points.length)}` : count(points.length, "memory", "memories");
  return [
    heading("Map", `${shown} in ${count(topics.length, "topic")}. Lines are refs, and larger dots are stronger.`,
      h("button", { "aria-label": "Zoom out", onclick: () => plot.zoom(1 / 1.5) }, "−"),
      h("button", { "aria-label": "Zoom in", onclick: () => plot.zoom(1.5) }, "+")),
    plot.element, h("div.legend", {}, legend), listing,
  ];
}
