// Exploring the graph: the slider, the search, the panel beside it, and the gestures.

const [slider, search, panel] = ["strength", "search", "panel"].map(byId);
const MOST_LISTED = 15;
const ZOOM_STEP = 1.5;
const KEY_STEP = 60; // pixels
const ROOM_PER_EDGE = 7000; // square pixels

// ---- The panel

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
const weightLine = (left, weight) => line(left, signed(weight), weight < 0 ? "repels" : "attracts");
const decimal = (number) => (number === null ? "–" : number.toFixed(3));
const list = (heading, className, rows) => [element("h3", "", heading), element("table", className, ...rows)];

function describe(id) {
  const label = labels[id];
  const share = label.frequency === null ? "" : ` (${Number((100 * label.frequency).toPrecision(3))}%)`;
  const scores = label.isGroup ? {} : {
    Precision: decimal(label.precision),
    Recall: decimal(label.recall),
    F1: decimal(label.f1),
    "F1 if always on": decimal(label.always_on),
    "Found / missed / extra": [label.found, label.missed, label.extra].map(whole).join(" / "),
  };
  const figures = Object.entries({ Rows: whole(label.rows) + share, ...scores });
  const neighbours = neighbourEdges(id).map((edge) => {
    const [other, isSource] = [labelButton(otherEnd(edge, id)), graph.edges[edge][0] === id];
    if (taxonomy) return line(other, isSource ? "child" : "parent");
    return weightLine([!graph.directed ? "" : isSource ? "→ " : "← ", other], graph.weights[edge]);
  });
  const degree = graph.degrees[id] ?? 0;
  const heading = neighbours.length < degree ? `${neighbours.length} of ${whole(degree)} edges` : "Neighbours";
  return [
    ...list(label.name, "metrics", figures.map((pair) => line(...pair))),
    ...list(degree ? heading : "No neighbours", "neighbours", neighbours),
  ];
}

const labelList = (heading, members) =>
  list(heading, "matches", members.slice(0, MOST_LISTED).map((id) => line(labelButton(id), `${whole(labels[id].rows)} rows`)));

function edgeList(edges) {
  const rows = edges.slice(0, MOST_LISTED).map((edge) => {
    const [source, target] = graph.edges[edge].map(labelButton);
    return weightLine([source, graph.directed ? " → " : " – ", target], graph.weights[edge]);
  });
  return list("Strongest edges", "strongest", rows);
}

// ---- What is shown

const pickedEdges = () => [...Array(graph.ranked - slider.valueAsNumber).keys()];
const endsOf = (edges) => [...new Set(edges.flatMap((edge) => graph.edges[edge]))];

function show(lit, litEdges, contents, selected = null) {
  const picked = pickedEdges();
  Object.assign(scene, { lit, selected, litEdges: new Set(litEdges), edges: [...new Set([...litEdges, ...picked])] });
  const least = picked.length && !taxonomy ? `, strength ≥ ${Math.abs(graph.weights[picked.length - 1]).toFixed(2)}` : "";
  byId("shown").textContent = `${whole(picked.length)} of ${whole(graph.total)} edges${least}`;
  panel.replaceChildren(...contents);
  panel.scrollTop = 0;
  draw();
}

function showPicked() {
  const edges = pickedEdges();
  const contents = edges.length && !taxonomy ? edgeList(edges) : labelList("Commonest labels", commonFirst);
  show(edges.length ? endsOf(edges) : commonFirst, edges, contents);
}

const select = (id) => show([id, ...endsOf(neighbourEdges(id))], neighbourEdges(id), describe(id), id);

function visit(id) {
  select(id);
  frame(scene.lit);
}

function matches() {
  const wanted = search.value.trim().toLowerCase();
  const nameOf = (id) => labels[id].name.toLowerCase();
  const found = commonFirst.filter((id) => nameOf(id).includes(wanted));
  return found.sort((a, b) => (nameOf(b) === wanted) - (nameOf(a) === wanted));
}

function reset() {
  search.value = "";
  showPicked();
  frame(scene.lit);
}

function resize(width = canvas.clientWidth, height = canvas.clientHeight) {
  if (!width || (width === view.width && height === view.height)) return;
  Object.assign(view, { width, height });
  if (!isFew && !taxonomy) stretch();
  frame(scene.lit);
}

// ---- Controls

slider.addEventListener("input", reset);
byId("reset").addEventListener("click", reset);
byId("zoom-in").addEventListener("click", () => move(0, 0, ZOOM_STEP));
byId("zoom-out").addEventListener("click", () => move(0, 0, 1 / ZOOM_STEP));
search.addEventListener("input", () => {
  if (!search.value.trim()) return showPicked();
  const found = matches();
  const more = found.length > MOST_LISTED ? `; the first ${MOST_LISTED}` : "";
  show(found, [], labelList(`${whole(found.length)} ${found.length === 1 ? "match" : "matches"}${more}`, found));
  frame(found);
});
search.addEventListener("keydown", ({ key }) => {
  if (key === "Enter" && matches().length) visit(matches()[0]);
});
document.addEventListener("click", ({ target }) => {
  if (!target.matches("button.label")) return;
  visit(Number(target.dataset.label));
  panel.focus({ preventScroll: true }); // the button may be gone, and the keyboard's place with it
  canvas.scrollIntoView({ block: "nearest" });
});

// ---- Gestures. A plain wheel and one finger are left to scroll the page.

function inCanvas({ clientX, clientY }) {
  const { left, top } = canvas.getBoundingClientRect();
  return { x: clientX - left, y: clientY - top };
}

canvas.addEventListener("keydown", (event) => {
  const step = ARROWS[event.key];
  const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP }[event.key];
  if (hasModifier(event)) return;
  if (step) move(-KEY_STEP * step[0], -KEY_STEP * step[1]);
  else if (factor) move(0, 0, factor);
  else if (event.key === "0" || event.key === "Escape") reset();
  else return;
  event.preventDefault();
});

canvas.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // a pinch on a trackpad comes with ctrlKey
  event.preventDefault();
  move(0, 0, Math.exp(-Math.max(-30, Math.min(event.deltaY, 30)) / 100), inCanvas(event));
}, { passive: false });

// Where the mouse or a finger went down and last was, and on which label.
let press = null;
canvas.addEventListener("pointerdown", (event) => {
  if (event.button || !event.isPrimary) return (press = null);
  press = { start: inCanvas(event), last: inCanvas(event), label: event.target.dataset.label };
  if (event.pointerType === "mouse") canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  if (!press || event.pointerType !== "mouse") return;
  const { x, y } = inCanvas(event);
  press.isDrag ||= Math.hypot(x - press.start.x, y - press.start.y) > 4;
  if (!press.isDrag) return;
  move(x - press.last.x, y - press.last.y);
  press.last = { x, y };
});
canvas.addEventListener("pointerup", () => {
  if (press && !press.isDrag) {
    // A finger need not hit a small dot exactly.
    const distance = (id) => Math.hypot(onScreen(id).x - press.start.x, onScreen(id).y - press.start.y);
    const nearest = graph.nodes.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    const id = press.label ?? (distance(nearest) < 16 ? nearest : null);
    if (id === null) showPicked();
    else select(Number(id));
  }
  press = null;
});
canvas.addEventListener("pointercancel", () => (press = null));

let pinch = null;
function twoFingers(event) {
  const before = event.type === "touchmove" && pinch;
  pinch = null;
  if (event.touches.length !== 2) return;
  const [a, b] = [...event.touches].map(inCanvas);
  pinch = { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, span: Math.hypot(a.x - b.x, a.y - b.y) || 1 };
  if (event.cancelable) event.preventDefault();
  if (before) move(pinch.x - before.x, pinch.y - before.y, pinch.span / before.span, pinch);
}
for (const type of ["touchstart", "touchmove"]) canvas.addEventListener(type, twoFingers, { passive: false });

// On paper the graph has a page's width, whatever the screen was.
let isPrinting = false;
addEventListener("beforeprint", () => {
  isPrinting = true;
  resize(760, isFew ? 440 : 680);
});
addEventListener("afterprint", () => {
  isPrinting = false;
  resize();
});

// At first, about as many edges as the eye can follow.
resize();
const mostAtFirst = Math.min(Math.max(20, (view.width * view.height) / ROOM_PER_EDGE), Math.max(30, 1.5 * nodes.size));
slider.value = taxonomy ? 0 : Math.max(0, graph.ranked - Math.round(mostAtFirst));
reset();
new ResizeObserver(() => isPrinting || resize()).observe(canvas);
