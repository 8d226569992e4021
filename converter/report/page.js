"use strict";
const rows = [...document.querySelectorAll("tr[data-box]")];
const boxOf = (row) => document.getElementById(row.dataset.box);

// Scrolls the pane alone, where scrollIntoView would move the page too.
function centre(element) {
  const pane = element.closest(".scroll");
  const [inner, outer] = [element, pane].map((each) => each.getBoundingClientRect());
  const isBox = element.matches(".op");
  pane.scrollBy(isBox ? inner.x - outer.x - outer.width / 3 : 0, inner.y - outer.y - outer.height / 2);
}

function choose(row, other) {
  for (const each of document.querySelectorAll(".chosen")) each.classList.remove("chosen");
  for (const each of [row, boxOf(row)]) each.classList.add("chosen");
  document.getElementById("details").textContent = row.dataset.details;
  centre(other);
}

for (const row of rows) {
  row.addEventListener("click", () => choose(row, boxOf(row)));
  boxOf(row).addEventListener("click", () => choose(row, row));
}

document.getElementById("filter")?.addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of rows) {
    row.hidden = !row.textContent.toLowerCase().includes(wanted);
    boxOf(row).classList.toggle("dimmed", row.hidden);
  }
});

const collator = new Intl.Collator("en", { numeric: true });
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const cell = (row) => row.cells[heading.cellIndex];
    const amount = (row) => Number(cell(row).firstElementChild?.dataset.value ?? cell(row).textContent);
    const descends = heading.ariaSort !== "descending";
    for (const each of heading.parentElement.cells) each.ariaSort = null;
    heading.ariaSort = descends ? "descending" : "ascending";
    const compare = (a, b) =>
      (heading.textContent !== "#" && amount(a) - amount(b)) ||
      collator.compare(cell(a).textContent, cell(b).textContent);
    body.append(...[...body.rows].sort((a, b) => (descends ? compare(b, a) : compare(a, b))));
  });
}
