// Label names reach the page only through textContent, title and fillText, so they stay text.
"use strict";

const byId = (id) => document.getElementById(id);
const { labels, graph, colours } = JSON.parse(byId("data").textContent);
// A taxonomy's groups are drawn like labels, but have no metrics.
const { taxonomy } = graph;
if (taxonomy) {
  labels.push(...taxonomy.groups.map((group) => ({ ...group, isGroup: true })));
  labels.forEach((label, id) => (label.short = taxonomy.short[id]));
}
const ids = labels.map((_, id) => id);
const commonFirst = [...ids].sort((a, b) => labels[b].rows - labels[a].rows);
const edgesAt = ids.map(() => []);
graph.edges.forEach((ends, edge) => ends.forEach((id) => edgesAt[id].push(edge)));
const otherEnd = (edge, id) => graph.edges[edge].find((end) => end !== id);
const neighbourEdges = (id) => edgesAt[id].slice(0, graph.neighbours);

const slider = byId("strength");
const search = byId("search");
const MAX_MATCHES = 30;
let selected = null;
let highlighted = null; // the labels that are not faded, most important first

// ---- The drawing

const isFew = labels.length <= 16;
const commonest = Math.max(...labels.map((label) => label.frequency ?? 0)) || 1;
const strongest = Math.abs(graph.weights[0]) || 1;
const radius = (id) => Math.max(isFew ? 3 : 5, 15 * Math.sqrt(labels[id].frequency / commonest));

const nodes = new vis.DataSet(
  graph.places.map(([x, y], id) => ({ id, x, y, size: radius(id) })),
);
const edges = new vis.DataSet();
const network = new vis.Network(byId("canvas"), { nodes, edges }, {
  physics: false,
  layout: { improvedLayout: false, randomSeed: 0 },
  interaction: { dragNodes: false, selectable: false },
  nodes: { shape: "dot", borderWidth: 0, color: "#3d4451" },
  edges: {
    arrows: { to: { enabled: graph.directed, scaleFactor: 0.5 } },
    arrowStrikethrough: false,
  },
});

function edgeStyle(edge, opacity) {
  const [from, to] = graph.edges[edge];
  const weight = graph.weights[edge];
  const color = weight > 0 ? colours.attracts : weight < 0 ? colours.repels : colours.neutral;
  const width = taxonomy ? 1.3 : 0.6 + (6 * Math.abs(weight)) / strongest;
  const curve = graph.curves[edge];
  const smooth = curve !== 0 && { type: curve > 0 ? "curvedCW" : "curvedCCW", roundness: Math.abs(curve) };
  return { id: edge, from, to, width, smooth, color: { color, opacity } };
}

const nodeStyle = (id, color) =>
  labels[id].isGroup ? { id, borderWidth: 1.5, color: { border: color, background: "#fff" } } : { id, color };

function redraw() {
  const count = graph.ranked - slider.valueAsNumber;
  const own = new Set(selected === null ? [] : neighbourEdges(selected));
  const shown = new Set([...Array(count).keys(), ...own]);
  const lit = new Set(highlighted ?? ids);
  edges.clear();
  edges.add([...shown].map((edge) => edgeStyle(edge, !highlighted || own.has(edge) ? 0.8 : 0.08)));
  nodes.update(ids.map((id) => nodeStyle(id, lit.has(id) ? "#3d4451" : "#dcdfe4")));
  const threshold = count && !taxonomy ? `, strength ≥ ${Math.abs(graph.weights[count - 1]).toFixed(2)}` : "";
  byId("shown").textContent = `${whole(count)} of ${whole(graph.total)} edges${threshold}`;
}

// For each label: above, below, right and left, in order of how far they are from its edges.
const clearestSides = ids.map((id) => {
  const [x, y] = graph.places[id];
  const angles = neighbourEdges(id).map((edge) => {
    const [otherX, otherY] = graph.places[otherEnd(edge, id)];
    return Math.atan2(otherY - y, otherX - x);
  });
  const crowding = [-Math.PI / 2, Math.PI / 2, 0, Math.PI].map((side) =>
    Math.max(0.2, ...angles.map((angle) => Math.cos(angle - side))),
  );
  return [0, 1, 2, 3].sort((a, b) => crowding[a] - crowding[b]);
});

// As on a map, names keep their size at any zoom, and one with no room waits for a closer look.
let nameBoxes = [];
function drawNames(context) {
  const { clientWidth, clientHeight } = byId("canvas");
  const scale = network.getScale();
  const height = isFew ? 16 : 14;
  const overlap = (a, b) => a.x < b.x + b.w && b.x < a.x + a.w && a.y < b.y + b.h && b.y < a.y + a.h;
  const discs = (highlighted ?? commonFirst)
    .map((id) => ({ id, r: radius(id) * scale, ...onScreen(id) }))
    .filter(({ x, y }) => x > 0 && x < clientWidth && y > 0 && y < clientHeight);
  const obstacles = discs.filter(({ r }) => r > 2.5).map(({ x, y, r }) => ({ x: x - r, y: y - r, w: 2 * r, h: 2 * r }));
  nameBoxes = [];
  context.save();
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(context, { textAlign: "left", textBaseline: "middle", lineJoin: "round", lineWidth: 4 });
  Object.assign(context, { strokeStyle: "#ffffffe0", fillStyle: "#1a1a1a" });
  for (const { id, x, y, r } of discs) {
    if (nameBoxes.length > (clientWidth * clientHeight) / 6500) break;
    const text = labels[id].short;
    context.font = `${id === selected ? "bold " : ""}${height - 2}px system-ui, sans-serif`;
    const w = context.measureText(text).width + 6;
    const left = Math.max(0, Math.min(x - w / 2, clientWidth - w));
    const corners = [
      [left, y - r - height - 1],
      [left, y + r + 1],
      [x + r + 1, y - height / 2],
      [x - r - w - 1, y - height / 2],
    ];
    const free = clearestSides[id]
      .map((side) => ({ id, x: corners[side][0], y: corners[side][1], w, h: height }))
      .filter(({ x, y }) => x >= 0 && x + w <= clientWidth && y >= 0 && y + height <= clientHeight)
      .filter((box) => !nameBoxes.some((other) => overlap(box, other)));
    const mustShow = labels.length <= 60 || highlighted || nameBoxes.length < 10;
    const box = free.find((box) => !obstacles.some((disc) => overlap(box, disc))) ?? (mustShow && free[0]);
    if (!box) continue;
    nameBoxes.push(box);
    context.strokeText(text, box.x + 3, box.y + height / 2);
    context.fillText(text, box.x + 3, box.y + height / 2);
  }
  context.restore();
}

function onScreen(id) {
  const [x, y] = graph.places[id];
  return network.canvasToDOM({ x, y });
}

function labelAt(point) {
  const named = nameBoxes.find(({ x, y, w, h }) => point.x >= x && point.x <= x + w && point.y >= y && point.y <= y + h);
  return network.getNodeAt(point) ?? named?.id ?? null;
}

function frame(members) {
  const { clientWidth, clientHeight } = byId("canvas");
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
    const values = members.map((id) => graph.places[id][axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const scale = Math.min(0.82 * clientWidth / (right - left + 30), (clientHeight - 60) / (bottom - top + 30), 1.3);
  if (scale > 0) network.moveTo({ position: { x: (left + right) / 2, y: (top + bottom) / 2 }, scale });
}

// ---- The panel beside it

const whole = (number) => number.toLocaleString("en-US");
const decimal = (number) => (number === null ? "–" : number.toFixed(3));

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function labelButton(id) {
  const button = element("button", "label", labels[id].name);
  button.dataset.label = id;
  return button;
}

const line = (left, right, className = "") =>
  element("tr", "", element("td", "text", ...[left].flat()), element("td", className, right));

function describe(id) {
  const label = labels[id];
  const share = label.frequency === null ? "" : ` (${Number((100 * label.frequency).toPrecision(3))}%)`;
  const scores = label.isGroup ? {} : {
    Precision: decimal(label.precision),
    Recall: decimal(label.recall),
    F1: decimal(label.f1),
    "Found / missed / extra": [label.TP, label.FN, label.FP].map(whole).join(" / "),
  };
  const figures = { Rows: whole(label.rows) + share, ...scores };
  const neighbours = neighbourEdges(id).map((edge) => {
    if (taxonomy) return line(labelButton(otherEnd(edge, id)), graph.edges[edge][0] === id ? "child" : "parent");
    const weight = graph.weights[edge];
    const arrow = !graph.directed ? "" : graph.edges[edge][0] === id ? "→ " : "← ";
    const text = `${weight < 0 ? "−" : "+"}${Math.abs(weight).toFixed(2)}`;
    return line([arrow, labelButton(otherEnd(edge, id))], text, weight < 0 ? "repels" : "attracts");
  });
  const degree = graph.degrees[id];
  const heading = neighbours.length < degree ? `Strongest ${neighbours.length} of ${whole(degree)} edges` : "Neighbours";
  return [
    element("h3", "", label.name),
    element("table", "metrics", ...Object.entries(figures).map((pair) => line(...pair))),
    element("h3", "", degree ? heading : "No neighbours"),
    element("table", "neighbours", ...neighbours),
  ];
}

function listing(heading, members) {
  const rows = members.slice(0, MAX_MATCHES).map((id) => line(labelButton(id), `${whole(labels[id].rows)} rows`));
  return [element("h3", "", heading), element("table", "matches", ...rows)];
}

function show(members, contents) {
  highlighted = members;
  byId("panel").replaceChildren(...contents);
  byId("panel").scrollTop = 0;
  redraw();
}

function select(id) {
  selected = id;
  if (id === null) return show(null, listing("Commonest labels", commonFirst));
  show([id, ...neighbourEdges(id).map((edge) => otherEnd(edge, id))], describe(id));
}

function visit(id) {
  select(id);
  frame(isFew ? ids : highlighted);
}

function matches() {
  const wanted = search.value.trim().toLowerCase();
  const nameOf = (id) => labels[id].name.toLowerCase();
  const found = commonFirst.filter((id) => nameOf(id).includes(wanted));
  return found.sort((a, b) => (nameOf(b) === wanted) - (nameOf(a) === wanted));
}

function reset() {
  search.value = "";
  select(null);
  frame(ids);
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

// ---- Events

network.on("afterDrawing", drawNames);
network.on("click", ({ pointer }) => select(labelAt(pointer.DOM)));
network.on("resize", () => requestAnimationFrame(() => frame(highlighted?.length ? highlighted : ids)));
byId("canvas").addEventListener("mousemove", ({ currentTarget, offsetX, offsetY }) => {
  const id = labelAt({ x: offsetX, y: offsetY });
  currentTarget.title = id === null ? "" : labels[id].name;
  currentTarget.style.cursor = id === null ? "" : "pointer";
});
byId("pairs").addEventListener("mouseover", ({ target }) => {
  if (!target.dataset.cell) return;
  const [first, second, value] = target.dataset.cell.split(" ");
  target.title = `${labels[first].name}\n${labels[second].name}\ncorrelation ${value}`;
});
slider.addEventListener("input", redraw);
search.addEventListener("input", () => {
  if (!search.value.trim()) return select(null);
  const found = matches();
  const more = found.length > MAX_MATCHES ? `; the first ${MAX_MATCHES}` : "";
  selected = null;
  show(found, listing(`${whole(found.length)} ${found.length === 1 ? "match" : "matches"}${more}`, found));
  frame(found.length && !isFew ? found : ids);
});
search.addEventListener("keydown", ({ key }) => {
  if (key === "Enter" && matches().length) visit(matches()[0]);
});
byId("zoom-in").addEventListener("click", () => network.moveTo({ scale: network.getScale() * 1.5 }));
byId("zoom-out").addEventListener("click", () => network.moveTo({ scale: network.getScale() / 1.5 }));
byId("reset").addEventListener("click", reset);
document.addEventListener("click", ({ target }) => {
  if (target.matches("th[data-key] button")) sortBy(target.parentNode);
  if (!target.matches("button.label")) return;
  visit(Number(target.dataset.label));
  byId("canvas").scrollIntoView({ block: "nearest" });
});

// At first, about as many edges as the eye can follow.
slider.value = Math.max(0, graph.ranked - Math.max(30, Math.ceil(1.2 * labels.length)));
reset();
