// The forgetting curve of one memory.

import { h, svg } from "../dom.js";
import { day, percent } from "../format.js";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [400, 124, 36, 8, 104];

export function curve({ past, unused, recalled }) {
  const [start, now, end] = [past[0], unused[0], unused.at(-1)];
  const span = Date.parse(end.at) - Date.parse(start.at);
  const x = ({ at }) => LEFT + ((Date.parse(at) - Date.parse(start.at)) / span) * (WIDTH - LEFT);
  const y = ({ strength }) => BOTTOM - strength * (BOTTOM - TOP);
  const path = (samples) => `M${samples.map((sample) => `${x(sample).toFixed(1)} ${y(sample).toFixed(1)}`).join("L")}`;
  const label = (left, top, anchor, text) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const whole = path([...past, ...unused]);
  const summary = `Strength ${percent(now.strength)} now, and ${percent(end.strength)} in a year if it is not recalled`;
  return h("figure.curve", {},
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": summary },
      [0, 0.5, 1].map((strength) => [
        svg("path", { class: "grid", d: `M${LEFT} ${y({ strength })}H${WIDTH}` }),
        label(LEFT - 6, y({ strength }) + 3.5, "end", percent(strength)),
      ]),
      svg("path", { class: "area", d: `${whole}V${BOTTOM}H${LEFT}Z` }),
      svg("path", { class: "recalled", d: path([now, ...recalled]) }),
      svg("path", { class: "unused", d: whole }),
      svg("circle", { cx: x(now), cy: y(now), r: 4 }),
      label(LEFT, HEIGHT - 4, "start", day(start.at)),
      label(WIDTH, HEIGHT - 4, "end", day(end.at))),
    h("figcaption", {}, h("span.unused", {}, "Left alone"), h("span.recalled", {}, "If recalled today")));
}
