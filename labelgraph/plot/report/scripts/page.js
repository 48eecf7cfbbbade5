// The data, and what the page does outside the graph: its theme, tables and heat maps.
// Users' names reach the page only as text nodes, so they stay text.
"use strict";

const byId = (id) => document.getElementById(id);
const { labels, graph } = JSON.parse(byId("data").textContent);
const whole = (number) => number.toLocaleString("en-US");
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(2)}`;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});

// Long tables are folded here, so that without scripts they are whole.
for (const button of document.querySelectorAll(".unfold")) {
  const table = button.previousElementSibling;
  table.classList.add("folded");
  button.addEventListener("click", () => {
    button.ariaExpanded = !table.classList.toggle("folded");
    [button.textContent, button.dataset.other] = [button.dataset.other, button.textContent];
    if (button.ariaExpanded === "false") button.scrollIntoView({ block: "nearest" });
  });
}

function sortBy(header) {
  const descending = header.ariaSort !== "descending";
  for (const other of header.parentNode.children) other.ariaSort = null;
  header.ariaSort = descending ? "descending" : "ascending";
  const body = header.closest("table").tBodies[0];
  const value = (row) => labels[row.querySelector("button").dataset.label][header.dataset.key];
  const compare = (a, b) => (a === null) - (b === null) || ((a > b) - (a < b)) * (descending ? -1 : 1);
  body.append(...[...body.rows].sort((a, b) => compare(value(a), value(b))));
}

for (const header of document.querySelectorAll("th[data-key]")) header.addEventListener("click", () => sortBy(header));

for (const map of document.querySelectorAll(".map")) {
  const names = map.dataset.columns.split(" ").map((id) => labels[id].name);
  const cells = [...map.querySelectorAll("i")];
  const size = names.length;
  let [row, column] = [0, 0];

  function pointAt(...place) {
    cells[row * size + column].classList.remove("pointed");
    [row, column] = place.map((index) => Math.max(0, Math.min(index, size - 1)));
    const cell = cells[row * size + column];
    const value = cell.style.getPropertyValue("--value");
    cell.classList.add("pointed");
    map.nextElementSibling.textContent = `${names[row]} with ${names[column]}: ${value ? signed(Number(value)) : "undefined"}`;
  }

  map.addEventListener("pointerover", ({ target }) => {
    const index = cells.indexOf(target);
    if (index >= 0) pointAt(Math.floor(index / size), index % size);
  });
  map.addEventListener("keydown", (event) => {
    const step = ARROWS[event.key];
    if (!step || hasModifier(event)) return;
    event.preventDefault();
    pointAt(row + step[1], column + step[0]);
  });
}
