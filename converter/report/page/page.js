"use strict";
// Sorting tables and copying commands.

/** Children that are strings become text, so nothing from a model is ever parsed as HTML. */
function element(name, attributes, ...children) {
  const isDrawn = ["svg", "g", "path", "rect", "text", "title", "marker"].includes(name);
  const made = isDrawn
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  for (const child of children.flat()) made.append(child);
  return made;
}

const collator = new Intl.Collator("en", { numeric: true });

function amountIn(cell) {
  const text = cell.querySelector("[data-value]")?.dataset.value ?? cell.textContent;
  // The number of an op, such as 0.10, is no fraction.
  return cell.querySelector("a") || !text ? NaN : Number(text.replace(/%$/, ""));
}

/** Figures start with the largest, and text with A. Empty cells go last either way. */
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const keys = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex];
    return { row, text: cell.textContent, amount: amountIn(cell) };
  });
  const before = heading.getAttribute("aria-sort");
  const descends = before ? before === "ascending" : keys.some((key) => !isNaN(key.amount));
  for (const each of heading.parentElement.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
  const compare = (a, b) => a.amount - b.amount || collator.compare(a.text, b.text);
  keys.sort((a, b) => !a.text - !b.text || (descends ? compare(b, a) : compare(a, b)));
  for (const { row } of keys) body.append(row);
  heading.closest(".scroll").scrollTop = 0;
}

for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => sortBy(heading));
}

for (const button of document.querySelectorAll(".command button")) {
  button.addEventListener("click", async () => {
    const code = button.previousElementSibling;
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected";
    }
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
}
