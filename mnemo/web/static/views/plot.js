// The map's canvas: dots, edges and topic names, with panning, zooming and picking.

import { h } from "../dom.js";
import { current, go, here } from "../route.js";

const MARGIN = 44;
const MAX_ZOOM = 60;
const REACH = 14;
const MOST_EDGES = 5000;

/** Steps of the golden angle keep any number of hues apart. */
export const hue = (topic) => (275 + topic * 137.508) % 360;
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

export class Plot {
  topic = null;
  #view = { zoom: 1, x: 0.5, y: 0.5 };
  #canvas = h("canvas", { role: "img", "aria-label": "Map of memories. The topics below list them." });
  #tip = h("div.tip", { hidden: true });
  #frame = 0;
  #size = { width: 0, height: 0 };

  /** `replaced` is the plot that this one redraws, whose zoom it keeps. */
  constructor({ points, edges, names, replaced }, signal) {
    if (replaced) this.#view = replaced.#view;
    Object.assign(this, { points, edges });
    this.groups = names.map((name, topic) => {
      const own = points.filter((point) => point.topic === topic);
      return { name, own, x: median(own.map(({ x }) => x)), y: median(own.map(({ y }) => y)) };
    });
    this.element = h("div.plot", {}, this.#canvas, this.#tip);
    const resizing = new ResizeObserver(([{ contentRect }]) => {
      this.#size = contentRect;
      this.#draw();
    });
    resizing.observe(this.#canvas);
    signal.addEventListener("abort", () => resizing.disconnect());
    for (const event of ["themed", "hashchange"]) addEventListener(event, () => this.#redraw(), { signal });
    this.#listen();
  }

  highlight(topic) {
    this.topic = topic;
    this.#redraw();
  }

  /** What is under the pixel `at` stays there. */
  zoom(factor, at = [this.#size.width / 2, this.#size.height / 2]) {
    const zoom = Math.min(MAX_ZOOM, Math.max(1, this.#view.zoom * factor));
    const stretch = 1 - zoom / this.#view.zoom;
    this.#view.zoom = zoom;
    this.#canvas.dataset.zoom = zoom.toFixed(1);
    this.#pan((at[0] - this.#size.width / 2) * stretch, (at[1] - this.#size.height / 2) * stretch);
  }

  #scale() {
    return [this.#size.width, this.#size.height].map((side) => (side - 2 * MARGIN) * this.#view.zoom);
  }

  #pan(right, down) {
    const [across, high] = this.#scale();
    const edge = 0.5 / this.#view.zoom;
    const inside = (value) => Math.min(1 - edge, Math.max(edge, value));
    this.#view.x = inside(this.#view.x - right / across);
    this.#view.y = inside(this.#view.y - down / high);
    this.#redraw();
  }

  #projection() {
    const [across, high] = this.#scale();
    const { width, height } = this.#size;
    return ({ x, y }) => [width / 2 + (x - this.#view.x) * across, height / 2 + (y - this.#view.y) * high];
  }

  #pick({ offsetX, offsetY }) {
    const place = this.#projection();
    let [nearest, least] = [null, REACH];
    for (const point of this.groups[this.topic]?.own ?? this.points) {
      const [x, y] = place(point);
      const distance = Math.hypot(x - offsetX, y - offsetY);
      if (distance < least) [nearest, least] = [point, distance];
    }
    return nearest;
  }

  #listen() {
    const on = (name, handler) => this.#canvas.addEventListener(name, handler, { passive: false });
    let dragged = 0;
    on("pointerdown", (event) => {
      dragged = 0;
      this.#canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => {
      if (event.buttons && event.isPrimary) {
        dragged += Math.hypot(event.movementX, event.movementY);
        this.#pan(event.movementX, event.movementY);
      }
      this.#point(event.buttons ? null : this.#pick(event), event);
    });
    on("pointerleave", (event) => this.#point(null, event));
    on("click", (event) => {
      const point = dragged < 5 && this.#pick(event);
      if (point) go(here({ open: point.id }));
    });
    // One finger that goes up or down scrolls the page. Two fingers zoom and move the map.
    let pinch;
    for (const name of ["touchstart", "touchmove", "touchend"]) {
      on(name, (event) => {
        const [one, other] = event.touches;
        if (!other) return (pinch = null);
        if (event.cancelable) event.preventDefault();
        const { left, top } = this.#canvas.getBoundingClientRect();
        const span = Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
        if (pinch) this.zoom(span / pinch, [(one.clientX + other.clientX) / 2 - left, (one.clientY + other.clientY) / 2 - top]);
        pinch = span;
      });
    }
    on("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 400), [event.offsetX, event.offsetY]);
    });
  }

  #point(point, { offsetX, offsetY }) {
    this.#tip.hidden = !point;
    this.#canvas.style.cursor = point ? "pointer" : "";
    if (!point) return;
    this.#tip.textContent = point.text;
    const shift = (at, side) => (at > side / 2 ? `calc(${at - 12}px - 100%)` : `${at + 12}px`);
    this.#tip.style.translate = `${shift(offsetX, this.#size.width)} ${shift(offsetY, this.#size.height)}`;
  }

  #redraw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    const { width, height } = this.#size;
    Object.assign(this.#canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.#canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const { color, backgroundColor, fontFamily } = getComputedStyle(this.element);
    const lightness = document.documentElement.dataset.theme === "dark" ? 0.76 : 0.62;
    const place = this.#projection();
    const isVisible = ([x, y]) => x > -REACH && y > -REACH && x < width + REACH && y < height + REACH;
    const size = Math.min(7, Math.max(1.5, (52 * this.#view.zoom ** 0.6) / Math.sqrt(this.points.length)));
    const radius = (point) => size * (0.55 + 0.8 * point.strength);
    const open = this.points.find(({ id }) => id === current().open);

    const lines = (edges, alpha) => {
      pen.beginPath();
      const ends = edges.map((edge) => edge.map((position) => place(this.points[position])));
      const visible = ends.filter((pair) => pair.some(isVisible));
      const stride = Math.ceil(visible.length / MOST_EDGES);
      for (let position = 0; position < visible.length; position += stride) {
        pen.moveTo(...visible[position][0]);
        pen.lineTo(...visible[position][1]);
      }
      Object.assign(pen, { strokeStyle: color, globalAlpha: alpha }).stroke();
    };
    lines(this.edges, this.edges.length > 1000 ? 0.06 : 0.3);
    if (open) lines(this.edges.filter((edge) => edge.some((position) => this.points[position] === open)), 0.8);

    this.groups.forEach(({ own }, topic) => {
      pen.fillStyle = `oklch(${lightness} 0.15 ${hue(topic)})`;
      pen.globalAlpha = this.topic === null || this.topic === topic ? 0.88 : 0.12;
      for (const point of own) {
        const at = place(point);
        if (!isVisible(at)) continue;
        pen.beginPath();
        pen.arc(...at, radius(point), 0, 2 * Math.PI);
        pen.fill();
      }
    });
    Object.assign(pen, { globalAlpha: 1, lineWidth: 2 });
    if (open) {
      pen.beginPath();
      pen.arc(...place(open), radius(open) + 4, 0, 2 * Math.PI);
      pen.stroke();
    }
    Object.assign(pen, { font: `600 12px ${fontFamily}`, fillStyle: color, strokeStyle: backgroundColor, lineWidth: 4, lineJoin: "round" });
    this.#label(pen, place, isVisible);
  }

  /** The largest topics come first, and a name that would cover another is left out. */
  #label(pen, place, isVisible) {
    const taken = [];
    for (const group of this.topic === null ? this.groups : [this.groups[this.topic]]) {
      if (!group.own.length) continue;
      const [x, y] = place(group);
      const { width } = pen.measureText(group.name);
      const left = Math.min(Math.max(x - width / 2, 8), this.#size.width - width - 8);
      const covers = (other) => left < other.right + 12 && other.left < left + width + 12 && Math.abs(y - other.y) < 22;
      if (!isVisible([x, y]) || taken.some(covers)) continue;
      taken.push({ left, right: left + width, y });
      pen.strokeText(group.name, left, y - 12);
      pen.fillText(group.name, left, y - 12);
    }
  }
}
