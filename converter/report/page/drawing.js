"use strict";
// One graph as SVG: dagre lays it out, and Panzoom moves it.

// Layout takes time that grows faster than the graph, so a larger one is drawn in parts.
const MOST_DRAWN_OPS = 1000;
const LINE_HEIGHT = 15;
const LETTERS_IN_A_LINE = 36;
const MARGIN = 24;
const PAN_STEP = 80;
const ZOOM_STEP = 1.4;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "600 12px system-ui, sans-serif";

/** An op has its index as its place, input N has -1 - N, and outputs follow the ops. */
const idOf = (number, place) => `op-${number}-${place}`;

const wrapped = (text) => text.match(new RegExp(`.{1,${LETTERS_IN_A_LINE}}`, "gsu")) ?? [];

class Drawing {
  constructor(pane, onSelect) {
    this.pane = pane;
    this.canvas = element("g", {});
    const arrow = element(
      "marker",
      { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, orient: "auto" },
      element("path", { d: "M0 0L8 4L0 8z" }),
    );
    arrow.setAttribute("markerUnits", "userSpaceOnUse");
    for (const side of ["markerWidth", "markerHeight"]) arrow.setAttribute(side, 7);
    pane.append(element("svg", {}, arrow, this.canvas));
    this.zoomer = Panzoom(this.canvas, {
      canvas: true,
      minScale: 0.002,
      maxScale: 3,
      cursor: "grab",
      // By default it would keep the pane from taking the focus.
      handleStartEvent: () => {},
    });
    this.listen(onSelect);
  }

  listen(onSelect) {
    const { pane, zoomer } = this;
    let pressed;
    pane.addEventListener("pointerdown", (event) => (pressed = event));
    pane.addEventListener("click", (event) => {
      const isDrag = pressed && Math.hypot(event.x - pressed.x, event.y - pressed.y) > 4;
      const box = event.target.closest(".box");
      if (box && !isDrag) onSelect(box.dataset.id);
    });
    pane.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) return zoomer.zoomWithWheel(event);
      // Until the drawing is clicked, the wheel scrolls the page past it.
      if (document.activeElement !== pane) return;
      event.preventDefault();
      this.move(-event.deltaX, -event.deltaY);
    });
    const actions = {
      ArrowUp: () => this.move(0, PAN_STEP),
      ArrowDown: () => this.move(0, -PAN_STEP),
      ArrowLeft: () => this.move(PAN_STEP, 0),
      ArrowRight: () => this.move(-PAN_STEP, 0),
      "+": () => this.zoom(1),
      "=": () => this.zoom(1),
      "-": () => this.zoom(-1),
    };
    pane.addEventListener("keydown", (event) => {
      if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      actions[event.key]();
    });
  }

  /** Draws the part of the graph that has this place in it, unless that is drawn already. */
  show(graph, place) {
    const index = Math.min(Math.max(place, 0), Math.max(graph.ops.length - 1, 0));
    const start = index - (index % MOST_DRAWN_OPS);
    if (graph === this.graph && start === this.start && this.boxes.has(place)) return;
    Object.assign(this, { graph, start });
    this.layout = layOut(graph, start, start + MOST_DRAWN_OPS);
    this.boxes = new Map(this.layout.nodes().map((at) => [+at, drawBox(this.layout.node(at))]));
    this.edges = this.layout.edges().map((edge) => {
      const d = curve(this.layout.edge(edge).points);
      return { ends: [+edge.v, +edge.w], path: element("path", { class: "edge", d }) };
    });
    this.canvas.replaceChildren(
      element("g", {}, this.edges.map((edge) => edge.path)),
      element("g", {}, [...this.boxes.values()]),
    );
    this.showStart();
  }

  /** All of a small graph, and else its top, at a size that can be read. */
  showStart() {
    if (this.fittingScale() >= 0.75 || !this.boxes.size) return this.fit();
    const boxes = this.layout.nodes().map((at) => this.layout.node(at));
    const top = boxes.reduce((best, box) => (box.y < best.y ? box : best));
    const { width } = this.layout.graph();
    const x = width * 0.9 <= this.pane.clientWidth ? width / 2 : top.x;
    this.look(x, this.pane.clientHeight / 2 / 0.9, 0.9);
  }

  mark(place) {
    for (const [at, box] of this.boxes) box.classList.toggle("selected", at === place);
    for (const { ends, path } of this.edges) {
      path.classList.toggle("incoming", ends[1] === place);
      path.classList.toggle("outgoing", ends[0] === place);
      if (ends.includes(place)) path.parentNode.append(path);
    }
  }

  dim(isDimmed) {
    for (const [at, box] of this.boxes) box.classList.toggle("dimmed", isDimmed(at));
  }

  centre(place) {
    const { x, y } = this.layout.node(place);
    if (this.fittingScale() < 0.75 || this.zoomer.getScale() > this.fittingScale()) {
      this.look(x, y, Math.max(this.zoomer.getScale(), 0.75));
    } else this.fit();
  }

  fittingScale() {
    const { width, height } = this.layout.graph();
    return Math.min(this.pane.clientWidth / width, this.pane.clientHeight / height, 1) || 1;
  }

  fit() {
    const { width, height } = this.layout.graph();
    if (this.boxes.size) this.look(width / 2, height / 2, this.fittingScale());
  }

  zoom(steps) {
    const [scale, pan] = [this.zoomer.getScale(), this.zoomer.getPan()];
    const { clientWidth, clientHeight } = this.pane;
    const middle = [clientWidth / 2 / scale - pan.x, clientHeight / 2 / scale - pan.y];
    this.look(...middle, scale * ZOOM_STEP ** steps);
  }

  move(x, y) {
    const scale = this.zoomer.getScale();
    this.zoomer.pan(x / scale, y / scale, { relative: true });
  }

  /** Puts a point of the layout in the middle of the pane. */
  look(x, y, wanted) {
    const { scale } = this.zoomer.zoom(wanted);
    this.zoomer.pan(this.pane.clientWidth / 2 / scale - x, this.pane.clientHeight / 2 / scale - y);
  }
}

/** The ops from `start` to `stop`, with all that they read and all that reads them. */
function layOut(graph, start, stop) {
  const layout = new dagre.graphlib.Graph();
  layout.setGraph({ nodesep: 20, ranksep: 26, edgesep: 12, marginx: MARGIN, marginy: MARGIN });
  const last = graph.ops.length - 1;
  const isInside = (place) => {
    const index = Math.min(Math.max(place, 0), Math.max(last, 0));
    return start <= index && index < stop;
  };
  const add = (place) => layout.setNode(place, boxOf(graph, place, isInside(place)));
  for (const [place, item] of graph.items) {
    if (isInside(place)) add(place);
    for (const [source] of item.sources.filter(Boolean)) {
      if (!isInside(place) && !isInside(source)) continue;
      for (const end of [source, place]) if (!layout.hasNode(end)) add(end);
      layout.setEdge(source, place, {});
    }
  }
  dagre.layout(layout);
  return layout;
}

function boxOf(graph, place, isInside) {
  const item = graph.items.get(place);
  const { length } = item.outputs;
  const details = item.isEnd ? [item.type] : length > 3 ? [`${length} results`] : item.outputs;
  const kinds = [item.isEnd && item.op, item.isHeavy && "heavy", item.onCpu && "on-cpu"];
  const notes = [
    item.onCpu && "on the CPU",
    Object.keys(item.calls).join(", "),
    !isInside && "in another part",
  ];
  const lines = [
    ...wrapped(item.isEnd ? item.name : item.op).map((text) => ["title", text]),
    ...[...details, ...notes].filter(Boolean).flatMap(wrapped).map((text) => ["detail", text]),
  ];
  return {
    id: idOf(graph.number, place),
    kind: ["box", ...kinds, !isInside && "elsewhere"].filter(Boolean).join(" "),
    name: item.name,
    lines,
    width: Math.max(60, ...lines.map(([, text]) => ruler.measureText(text).width)) + 16,
    height: lines.length * LINE_HEIGHT + 10,
  };
}

function drawBox({ id, kind, name, lines, x, y, width, height }) {
  const transform = `translate(${x - width / 2} ${y - height / 2})`;
  const line = ([role, text], at) =>
    element("text", { class: role, x: width / 2, y: (at + 1) * LINE_HEIGHT + 1 }, text);
  const outline = element("rect", { width, height, rx: 6 });
  const parts = [element("title", {}, name), outline, ...lines.map(line)];
  return element("g", { class: kind, "data-id": id, transform }, parts);
}

/** Through the first and last points, and bent around the others. */
function curve(points) {
  const at = ({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`;
  const between = (a, b) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const bends = points.slice(1, -1).map((p, n) => `Q${at(p)} ${at(between(p, points[n + 2]))}`);
  return `M${at(points[0])}${bends.join("")}L${at(points.at(-1))}`;
}
