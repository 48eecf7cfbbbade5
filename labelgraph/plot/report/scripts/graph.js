// Drawing the label graph as SVG. Python has chosen its nodes and edges, and placed them.
// As on a map, dots, lines and names keep their size at any zoom.

const canvas = byId("canvas");
const { taxonomy } = graph;
// A taxonomy's groups are drawn like labels, but have no metrics.
for (const [id, group] of Object.entries(taxonomy?.groups ?? {})) labels[id] = { ...group, isGroup: true };
const commonFirst = Object.keys(labels).map(Number).sort((a, b) => labels[b].rows - labels[a].rows);
const nodeAt = (at) => ({ place: graph.places[at], name: graph.names[at], community: graph.communities?.[at] ?? -1, edges: [] });
const nodes = new Map(graph.nodes.map((id, at) => [id, nodeAt(at)]));
graph.edges.forEach((ends, edge) => ends.forEach((id) => nodes.get(id).edges.push(edge)));
const otherEnd = (edge, id) => graph.edges[edge].find((end) => end !== id);
const neighbourEdges = (id) => nodes.get(id)?.edges.slice(0, graph.neighbours) ?? [];

const isFew = nodes.size <= 16;
const commonest = Math.max(...graph.nodes.map((id) => labels[id].frequency ?? 0)) || 1;
const strongest = Math.abs(graph.weights[0]) || 1;
const NAME_HEIGHT = isFew ? 16 : 14;
const ROOM_PER_NAME = 3500; // square pixels
const MOST_FADED_NAMES = 60;
const ALL_IN_VIEW = 30;

// The point of the layout at the middle of the canvas, and the pixels per unit of the layout.
const view = { x: 0, y: 0, scale: 1, width: 0, height: 0 };
// The edges to draw; those in full colour; and the labels in full colour, most important first.
const scene = { edges: [], litEdges: new Set(), lit: [], selected: null };

function onScreen(id) {
  const [x, y] = nodes.get(id).place;
  return { x: (x - view.x) * view.scale + view.width / 2, y: (y - view.y) * view.scale + view.height / 2 };
}

const radius = (id) => Math.max(2.5, 15 * Math.sqrt(labels[id].frequency / commonest) * Math.min(view.scale, 1));

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(canvas.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function edgeShape(edge) {
  const [start, end] = graph.edges[edge].map(onScreen);
  const weight = graph.weights[edge];
  const curve = graph.curves[edge];
  const bend = { x: (start.x + end.x) / 2 + curve * (end.y - start.y), y: (start.y + end.y) / 2 - curve * (end.x - start.x) };
  // An arrow's head stops at the rim of its label.
  const back = graph.directed ? (radius(graph.edges[edge][1]) + 2) / Math.hypot(end.x - bend.x, end.y - bend.y) : 0;
  const tip = ["x", "y"].map((axis) => end[axis] + Math.min(back, 1) * (bend[axis] - end[axis]));
  return shape("path", {
    d: `M${start.x} ${start.y}Q${bend.x} ${bend.y} ${tip.join(" ")}`,
    class: `${weight > 0 ? "attracts" : weight < 0 ? "repels" : ""} ${scene.litEdges.has(edge) ? "" : "faded"}`,
    "stroke-width": taxonomy ? 1.3 : 0.7 + (4.5 * Math.abs(weight)) / strongest,
    "marker-end": graph.directed ? "url(#arrow)" : "none",
    "data-ends": graph.edges[edge].join(" "),
  });
}

// Above, below, right and left of a label, in order of how far they are from its edges.
function clearestSides(id) {
  const [x, y] = nodes.get(id).place;
  const angles = neighbourEdges(id).map((edge) => {
    const [otherX, otherY] = nodes.get(otherEnd(edge, id)).place;
    return Math.atan2(otherY - y, otherX - x);
  });
  const crowding = [-Math.PI / 2, Math.PI / 2, 0, Math.PI].map((side) =>
    Math.max(0.2, ...angles.map((angle) => Math.cos(angle - side))),
  );
  return [0, 1, 2, 3].sort((a, b) => crowding[a] - crowding[b]);
}

const ruler = new OffscreenCanvas(1, 1).getContext("2d");
const overlap = (a, b) => a.x < b.x + b.w && b.x < a.x + a.w && a.y < b.y + b.h && b.y < a.y + a.h;

// The discs come most important first. A name with no room waits for a closer look.
function nameShapes(discs) {
  const h = NAME_HEIGHT;
  const obstacles = discs.filter(({ isLit }) => isLit).map(({ x, y, r }) => ({ x: x - r, y: y - r, w: 2 * r, h: 2 * r }));
  const boxes = [];
  const shapes = [];
  for (const { id, x, y, r, isLit } of discs) {
    if (boxes.length > (view.width * view.height) / ROOM_PER_NAME || (!isLit && discs.length > MOST_FADED_NAMES)) break;
    ruler.font = `${id === scene.selected ? "bold " : ""}${h - 2}px system-ui, sans-serif`;
    const w = ruler.measureText(nodes.get(id).name).width + 6;
    const left = Math.max(0, Math.min(x - w / 2, view.width - w));
    const corners = [[left, y - r - h - 1], [left, y + r + 1], [x + r + 1, y - h / 2], [x - r - w - 1, y - h / 2]];
    const free = clearestSides(id)
      .map((side) => ({ x: corners[side][0], y: corners[side][1], w, h }))
      .filter((box) => box.x >= 0 && box.x + w <= view.width && box.y >= 0 && box.y + h <= view.height)
      .filter((box) => !boxes.some((other) => overlap(box, other)));
    const box = free.find((box) => !obstacles.some((disc) => overlap(box, disc))) ?? (isLit && free[0]);
    if (!box) continue;
    boxes.push(box);
    const look = { style: `font: ${ruler.font}`, class: isLit ? "" : "faded", "data-label": id };
    shapes.push(shape("text", { x: box.x + 3, y: box.y + h / 2, ...look }, nodes.get(id).name));
  }
  return shapes;
}

function draw() {
  const lit = new Set(scene.lit);
  const discs = [...new Set([...scene.lit, ...commonFirst])]
    .filter((id) => nodes.has(id))
    .map((id) => ({ id, r: radius(id), isLit: lit.has(id), ...onScreen(id) }))
    .filter(({ x, y }) => x > 0 && x < view.width && y > 0 && y < view.height);
  const circles = discs.map(({ id, x, y, r, isLit }) => {
    const look = `${labels[id].isGroup ? "group" : ""} ${isLit ? "" : "faded"}`;
    const { community } = nodes.get(id);
    // Turning by the golden angle keeps the hues of the largest communities far apart.
    const style = community < 0 ? "" : `fill: oklch(0.68 0.14 ${150 + 137.5 * community})`;
    return shape("circle", { cx: x, cy: y, r, style, class: look, "data-label": id }, shape("title", {}, labels[id].name));
  });
  canvas.setAttribute("viewBox", `0 0 ${view.width} ${view.height}`);
  byId("edges").replaceChildren(...scene.edges.map(edgeShape).reverse());
  byId("nodes").replaceChildren(...circles.reverse());
  byId("names").replaceChildren(...nameShapes(discs));
}

// Draw the layout out, to at most twice its height, so that it fills a tall canvas too.
function stretch() {
  const [width, height] = [0, 1].map((axis) => Math.max(1, ...graph.places.map((place) => place[axis])));
  const factor = Math.max(1, Math.min((width / height) * (view.height / view.width), 2));
  graph.places.forEach(([x, y], at) => (nodes.get(graph.nodes[at]).place = [x, factor * y]));
}

// Fit some labels into the canvas, or all if they are few or none of those is drawn.
function frame(members) {
  const drawn = nodes.size <= ALL_IN_VIEW ? [] : members.filter((id) => nodes.has(id));
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
    const values = (drawn.length ? drawn : graph.nodes).map((id) => nodes.get(id).place[axis]);
    return [Math.min(...values), Math.max(...values)];
  });
  const scale = Math.min((0.84 * view.width) / (right - left + 30), (view.height - 50) / (bottom - top + 30), 1.5);
  Object.assign(view, { x: (left + right) / 2, y: (top + bottom) / 2, scale: Math.max(scale, 0.005) });
  draw();
}

// Shift the drawing by some pixels, and zoom it about a point of the canvas.
function move(dx, dy, factor = 1, about = { x: view.width / 2, y: view.height / 2 }) {
  const scale = Math.max(0.005, Math.min(view.scale * factor, 8));
  const shrink = 1 / view.scale - 1 / scale;
  view.x += (about.x - view.width / 2) * shrink - dx / view.scale;
  view.y += (about.y - view.height / 2) * shrink - dy / view.scale;
  view.scale = scale;
  draw();
}
