"use strict";
// Keeps the drawing, the table and the details on one selection, which is the page's address.

const byId = (id) => document.getElementById(id);
const graphs = JSON.parse(byId("graphs").textContent).map(withItems);
const rowLink = (row) => row.querySelector("a");
const rows = new Map(
  [...byId("layers").querySelectorAll("tbody tr")].map((row) => [rowLink(row).hash.slice(1), row]),
);
const visibleRows = () => [...byId("layers").querySelectorAll("tbody tr:not([hidden])")];
const drawing = new Drawing(byId("drawing"), go);

/** Adds the graph's inputs, ops and outputs by their places, each with those that read it. */
function withItems(graph, number) {
  const end = (op, label, sources) => {
    const [, name, type] = label.match(/^(.*): (.*?)$/s);
    const [inputs, outputs] = op === "input" ? [[], [type]] : [[type], []];
    return { op, name, type, inputs, outputs, sources, constants: [], calls: {}, isEnd: true };
  };
  const { inputs, ops, outputs, sources } = graph;
  const items = new Map([
    ...inputs.map((label, at) => [-1 - at, end("input", label, [])]),
    ...ops.entries(),
    ...outputs.map((label, at) => [ops.length + at, end("output", label, [sources[at]])]),
  ]);
  for (const [place, item] of items) {
    item.readers = item.outputs.map(() => new Set());
    for (const [at, output] of item.sources.filter(Boolean)) items.get(at).readers[output].add(place);
  }
  return { ...graph, number, items };
}

function parse(id) {
  const [, number, place] = id.match(/^op-(\d+)-(-?\d+)$/)?.map(Number) ?? [];
  return graphs[number]?.items.has(place) ? [graphs[number], place] : [];
}

function linkTo(graph, place, text) {
  return element("a", { href: `#${idOf(graph.number, place)}` }, text ?? labelOf(graph, place));
}

const firstPlace = (graph) => graph.items.keys().next().value;
const joined = (parts) => parts.flatMap((part, at) => (at ? [", ", part] : [part]));

function describe(graph, place) {
  const item = graph.items.get(place);
  const terms = [];
  const add = (term, ...text) => terms.push(element("dt", {}, term), element("dd", {}, ...text));
  if (item.onCpu) add("On the CPU", `Since ${item.onCpu.reason}. ${item.onCpu.remedy}`);
  for (const [role, number] of Object.entries(item.calls)) {
    const callee = graphs[number];
    add("Runs", callee.items.size ? linkTo(callee, firstPlace(callee), `Open its ${role}`) : role);
  }
  item.inputs.forEach((type, at) => {
    const source = item.sources[at];
    const term = item.isEnd ? "Value" : `Input ${at}`;
    const constant = item.constants[at] ? ` = ${item.constants[at]}` : [];
    add(term, type, source ? [" from ", linkTo(graph, source[0])] : constant);
  });
  item.outputs.forEach((type, at) => {
    const readers = joined([...item.readers[at]].map((reader) => linkTo(graph, reader)));
    add(item.isEnd ? "Value" : `Output ${at}`, type, readers.length ? [" to ", ...readers] : ", unread");
  });
  if (graph.caller) add("Part of", linkTo(graphs[graph.caller[0]], graph.caller[1]));
  if (item.options) add("Options", item.options);
  const title = item.isEnd ? item.op : `${item.op} ${graph.number}.${place}, version ${item.version}`;
  return [element("h3", {}, title), element("p", {}, item.name), element("dl", {}, terms)];
}

function open(graph, place) {
  drawing.show(graph, place);
  dimUnmatched();
  byId("subgraph").value = graph.number;
  const back = byId("caller");
  back.hidden = !graph.caller;
  if (graph.caller) {
    const link = linkTo(graphs[graph.caller[0]], graph.caller[1]);
    back.href = link.hash;
    back.textContent = `Back to ${link.textContent}`;
  }
}

function select(id, { keepsView = false } = {}) {
  const [graph, place] = parse(id);
  if (!graph) return;
  const drawn = drawing.layout;
  open(graph, place);
  drawing.mark(place);
  if (!keepsView || drawn !== drawing.layout) drawing.centre(place);
  const details = byId("details");
  const hadFocus = details.contains(document.activeElement);
  details.replaceChildren(...describe(graph, place));
  details.scrollTop = 0;
  if (hadFocus) details.querySelector("a")?.focus({ preventScroll: true });
  byId("layers").querySelector(".selected")?.classList.remove("selected");
  if (rows.has(id)) markRow(rows.get(id));
}

function markRow(row) {
  row.classList.add("selected");
  // Scrolls the table alone, where scrollIntoView would move the page too.
  const [inner, outer] = [row, byId("layers")].map((each) => each.getBoundingClientRect());
  const top = outer.top + row.closest("table").tHead.offsetHeight;
  if (!row.hidden && (inner.top < top || inner.bottom > outer.bottom)) {
    byId("layers").scrollBy(0, inner.top - (top + outer.bottom - inner.height) / 2);
  }
  setTabStop(row);
}

/** The table is one stop for the Tab key, however many rows it has. */
function setTabStop(row) {
  byId("layers").querySelector("a[tabindex='0']")?.setAttribute("tabindex", -1);
  const shown = row?.hidden === false ? row : visibleRows()[0];
  if (shown) rowLink(shown).setAttribute("tabindex", 0);
}

function go(id, { replaces = false, ...how } = {}) {
  const isSame = location.hash === `#${id}`;
  history[replaces || isSame ? "replaceState" : "pushState"](null, "", `#${id}`);
  select(id, how);
}

/** An address without an op, such as the first that Back returns to, shows the start. */
function followAddress() {
  const id = location.hash.slice(1);
  if (parse(id).length) return select(id);
  open(graphs[0], firstPlace(graphs[0]) ?? 0);
  drawing.mark();
  byId("details").replaceChildren("Select an op for its details.");
  byId("layers").querySelector(".selected")?.classList.remove("selected");
}

function matches(item) {
  const text = [item.op, item.name, ...item.outputs, item.onCpu ? "cpu" : ""].join(" ").toLowerCase();
  return byId("search").value.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function dimUnmatched() {
  drawing.dim((place) => !matches(drawing.graph.items.get(place)));
}

/** The ops that match, in the table's order, and then the inputs and outputs that do. */
function found() {
  const ends = graphs.flatMap(({ items, number }) =>
    [...items].filter(([, item]) => item.isEnd && matches(item)).map(([at]) => idOf(number, at)),
  );
  return [...visibleRows().map((row) => rowLink(row).hash.slice(1)), ...ends];
}

function search() {
  for (const [id, row] of rows) {
    const [graph, place] = parse(id);
    row.hidden = !matches(graph.items.get(place));
  }
  const { length } = found();
  const text = length ? `${length} found; Enter goes to the next` : "Nothing matches";
  byId("found").value = byId("search").value.trim() ? text : "";
  dimUnmatched();
  setTabStop();
}

byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  const ids = event.key === "Enter" ? found() : [];
  if (ids.length) go(ids[(ids.indexOf(location.hash.slice(1)) + 1) % ids.length]);
});

byId("layers").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: 1e9, Home: -1e9 };
  const shown = visibleRows();
  const at = shown.indexOf(event.target.closest("tbody tr"));
  if (!step[event.key] || at < 0) return;
  event.preventDefault();
  const link = rowLink(shown[Math.min(Math.max(at + step[event.key], 0), shown.length - 1)]);
  go(link.hash.slice(1), { replaces: true });
  link.focus({ preventScroll: true });
});
byId("layers").querySelector("thead").addEventListener("click", () => setTabStop());

document.addEventListener("click", (event) => {
  const row = event.target.closest("#layers tbody tr");
  const link = row ? rowLink(row) : event.target.closest("a[href^='#op-']");
  if (!link) return;
  event.preventDefault();
  const isOutside = !link.closest("#explorer");
  go(link.hash.slice(1));
  if (row) link.focus({ preventScroll: true });
  if (isOutside) {
    byId("explorer").scrollIntoView();
    byId("drawing").focus({ preventScroll: true });
  }
});

byId("subgraph").addEventListener("change", (event) => {
  const graph = graphs[event.target.value];
  if (graph.items.size) go(idOf(graph.number, firstPlace(graph)));
  else open(graph, 0);
});
byId("subgraph").hidden = graphs.length === 1;
byId("zoom-in").addEventListener("click", () => drawing.zoom(1));
byId("zoom-out").addEventListener("click", () => drawing.zoom(-1));
byId("fit").addEventListener("click", () => drawing.fit());
addEventListener("hashchange", followAddress);

setTabStop();
// The page is shown before a large graph is laid out, and Panzoom resets itself on a timer.
setTimeout(followAddress);
