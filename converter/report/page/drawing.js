"use strict";
// One graph as SVG, which Panzoom moves.

const PAN_STEP = 80;
const ZOOM_STEP = 1.4;
const READABLE_SCALE = 0.75;
const START_SCALE = 0.9;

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
      if (box && !isDrag) onSelect(box.dataset.id, { keepsView: !box.matches(".stub") });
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
    const part = partOf(graph, place);
    if (graph === this.graph && part === this.part) return;
    const layout = layOut(graph, part);
    Object.assign(this, { graph, part, layout });
    const boxes = layout.nodes().map((key) => layout.node(key));
    this.boxes = boxes.map((box) => ({ ...box, shape: drawBox(idOf(graph.number, box.place), box) }));
    this.edges = layout.edges().map((key) => {
      const { ends, points } = layout.edge(key);
      return { ends, path: element("path", { class: "edge", d: curve(points) }) };
    });
    this.canvas.replaceChildren(
      element("g", {}, this.edges.map((edge) => edge.path)),
      element("g", {}, this.boxes.map((box) => box.shape)),
    );
    this.showStart();
  }

  /** All of a small graph, and else its top, at a size that can be read. */
  showStart() {
    if (this.fittingScale() >= READABLE_SCALE || !this.boxes.length) return this.fit();
    const top = this.boxes.reduce((best, box) => (box.y < best.y ? box : best));
    const across = this.pane.clientWidth / this.layout.graph().width;
    this.frame(top, Math.min(Math.max(across, READABLE_SCALE), START_SCALE));
  }

  mark(place) {
    for (const box of this.boxes) {
      box.shape.classList.toggle("selected", box.place === place && !box.isStub);
    }
    for (const { ends, path } of this.edges) {
      path.classList.toggle("incoming", ends[1] === place);
      path.classList.toggle("outgoing", ends[0] === place);
      if (ends.includes(place)) path.parentNode.append(path);
    }
  }

  dim(isDimmed) {
    for (const box of this.boxes) box.shape.classList.toggle("dimmed", isDimmed(box.place));
  }

  centre(place) {
    if (this.fittingScale() < READABLE_SCALE || this.zoomer.getScale() > this.fittingScale()) {
      this.frame(this.layout.node(place), Math.max(this.zoomer.getScale(), READABLE_SCALE));
    } else this.fit();
  }

  fittingScale() {
    const { width, height } = this.layout.graph();
    return Math.min(this.pane.clientWidth / width, this.pane.clientHeight / height, 1) || 1;
  }

  fit() {
    const { width, height } = this.layout.graph();
    if (this.boxes.length) this.look(width / 2, height / 2, this.fittingScale());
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

  /** Puts a box as near the middle as leaves no side blank while the other is cut off. */
  frame({ x, y }, scale) {
    const within = (at, size, paneSize) => {
      const half = Math.min(paneSize / scale, size) / 2;
      return Math.min(Math.max(at, half), size - half);
    };
    const { width, height } = this.layout.graph();
    const { clientWidth, clientHeight } = this.pane;
    this.look(within(x, width, clientWidth), within(y, height, clientHeight), scale);
  }

  /** Puts a point of the layout in the middle of the pane. */
  look(x, y, wanted) {
    const { scale } = this.zoomer.zoom(wanted);
    this.zoomer.pan(this.pane.clientWidth / 2 / scale - x, this.pane.clientHeight / 2 / scale - y);
  }
}

function drawBox(id, { kind, name, lines, x, y, width, height }) {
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
