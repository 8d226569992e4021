"use strict";
// Where each box and edge of a graph goes, as dagre lays it out.

// Its time grows with the ops and the lengths of the edges. So a large graph is drawn in parts,
// and an edge that passes many rows, or leaves the part, as a stub at either end.
const MOST_DRAWN_OPS = 1000;
const MOST_PASSED_ROWS = 20;
const LINE_HEIGHT = 15;
const LETTERS_IN_A_LINE = 36;
const SPACING = { nodesep: 20, ranksep: 26, edgesep: 12, marginx: 24, marginy: 24 };

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "600 12px system-ui, sans-serif";

/** An op has its index as its place, input N has -1 - N, and outputs follow the ops. */
const idOf = (number, place) => `op-${number}-${place}`;

function labelOf(graph, place) {
  const item = graph.items.get(place);
  return item.isEnd ? `${item.op} ${item.name}` : `${item.op} ${graph.number}.${place}`;
}

function partOf(graph, place) {
  return Math.floor(Math.max(Math.min(place, graph.ops.length - 1), 0) / MOST_DRAWN_OPS);
}

const sourcesOf = (item) => [...new Set(item.sources.filter(Boolean).map(([place]) => place))];
const readersOf = (item) => [...new Set(item.readers.flatMap((readers) => [...readers]))];

/** Roughly as dagre will find them: below what each reads, and just above its first reader. */
function rowsOf(graph) {
  const rows = new Map();
  for (const [place, item] of graph.items) {
    rows.set(place, sourcesOf(item).reduce((row, at) => Math.max(row, rows.get(at) + 1), 0));
  }
  for (const [place, item] of [...graph.items].reverse()) {
    const below = readersOf(item).map((at) => rows.get(at));
    if (below.length) rows.set(place, below.reduce((a, b) => Math.min(a, b)) - 1);
  }
  return rows;
}

function layOut(graph, part) {
  const layout = new dagre.graphlib.Graph().setGraph({ ...SPACING });
  const rows = rowsOf(graph);
  const isCut = (from, to) =>
    partOf(graph, from) !== partOf(graph, to) || rows.get(to) - rows.get(from) > MOST_PASSED_ROWS;
  for (const [place, item] of graph.items) {
    if (partOf(graph, place) !== part) continue;
    layout.setNode(place, boxOf(item, place));
    for (const source of sourcesOf(item)) {
      const key = isCut(source, place) ? `${source} to ${place}` : source;
      if (key !== source) layout.setNode(key, stub(`from ${labelOf(graph, source)}`, source));
      layout.setEdge(key, place, { ends: [source, place] });
    }
    const far = readersOf(item).filter((reader) => isCut(place, reader));
    if (far.length) {
      const more = far.length > 1 ? ` and ${far.length - 1} more` : "";
      layout.setNode(`from ${place}`, stub(`to ${labelOf(graph, far[0])}${more}`, far[0]));
      layout.setEdge(place, `from ${place}`, { ends: [place, far[0]] });
    }
  }
  dagre.layout(layout);
  return layout;
}

function boxOf(item, place) {
  const { length } = item.outputs;
  const results = item.isEnd ? [item.type] : length > 3 ? [`${length} results`] : item.outputs;
  const remarks = [item.activation && `then ${item.activation}`, item.onCpu && "on the CPU"];
  const details = [...results, ...remarks, Object.keys(item.calls).join(", ")];
  const kinds = ["box", item.isEnd && item.op, item.isHeavy && "heavy", item.onCpu && "on-cpu"];
  const lines = [
    ...wrapped("title", item.isEnd ? item.name : item.op),
    ...details.filter(Boolean).flatMap((text) => wrapped("detail", text)),
  ];
  return sized({ place, kind: kinds.filter(Boolean).join(" "), name: item.name, lines });
}

/** Selecting it leads to the edge's other end. */
function stub(text, place) {
  return sized({ place, isStub: true, kind: "box stub", name: text, lines: wrapped("detail", text) });
}

function wrapped(role, text) {
  const lines = text.match(new RegExp(`.{1,${LETTERS_IN_A_LINE}}`, "gsu")) ?? [];
  return lines.map((line) => [role, line]);
}

function sized(box) {
  const width = Math.max(60, ...box.lines.map(([, text]) => ruler.measureText(text).width));
  return { ...box, width: width + 16, height: box.lines.length * LINE_HEIGHT + 10 };
}
