// Mouse and keyboard.
const tools = { tool: "pan", label: fluidLabels[0], movingGrid: false };
const TOOL_KEYS = { v: "pan", b: "brush", e: "eraser", r: "remove", t: "retype" };
const BSCAN_KEYS = { ArrowRight: 1, ArrowLeft: -1, PageDown: 10, PageUp: -10, End: count, Home: -count };
const upwards = data.enface && data.enface.lines[0] > data.enface.lines[1] ? 1 : -1;
const isPainting = () => !tools.movingGrid && ["brush", "eraser"].includes(tools.tool);
let [last, wheeled] = [null, 0];

function choose(changes) {
  Object.assign(tools, changes);
  for (const key of ["tool", "label"]) {
    for (const button of $$(`[data-${key}]`)) button.ariaPressed = button.dataset[key] === String(tools[key]);
  }
  $("#grid-tool")?.setAttribute("aria-pressed", tools.movingGrid);
  canvas.style.cursor = tools.tool === "pan" && !tools.movingGrid ? "grab" : "crosshair";
}

function moveGrid(index, x) {
  editTo({ centre: [index, clamp(Math.floor(x), 0, columns - 1)], bscans: {} });
  choose({ movingGrid: false });
}

function paintTo(point) {
  const label = tools.tool === "brush" ? tools.label : 0;
  if (label) $(`[data-layer="${label}"]`).checked = true;
  touch(view.index);
  paintStroke(planes[view.index], last, point, $("#size").valueAsNumber, label);
  last = point;
  traceMask();
}

function clickPocket({ x, y }, throughVolume) {
  const at = Math.floor(y) * columns + Math.floor(x);
  const label = x >= 0 && x < columns ? planes[view.index][at] & 3 : 0;
  const otherFluid = fluidLabels.includes(label) ? fluidLabels.find((each) => each !== label) : label;
  if (label) fillPocket(view.index, at, tools.tool === "remove" ? 0 : otherFluid, throughVolume, touch);
}

canvas.onpointerdown = (event) => {
  if (pending) return;
  const point = toScan(event);
  if (tools.movingGrid) return moveGrid(view.index, point.x);
  const pans = tools.tool === "pan" || event.button !== 0;
  if (!pans && !isReadable(view.index)) return;
  canvas.setPointerCapture(event.pointerId);
  last = point;
  if (pans) return;
  beginEdit();
  if (isPainting()) paintTo(point);
  else clickPocket(point, event.shiftKey);
  draw();
};
canvas.onpointermove = (event) => {
  const point = toScan(event);
  view.brush = isPainting() ? { ...point, radius: $("#size").valueAsNumber } : null;
  if (pending && isPainting()) paintTo(point);
  if (last && !pending) {
    view.x = clamp(view.x + last.x - point.x, 0, columns);
    view.y = clamp(view.y + last.y - point.y, 0, rows);
  }
  draw();
};
canvas.onpointerup = canvas.onpointercancel = () => {
  last = null;
  if (pending) endEdit();
};
canvas.onpointerleave = () => {
  view.brush = null;
  draw();
};
canvas.oncontextmenu = (event) => event.preventDefault();
canvas.onwheel = (event) => {
  event.preventDefault();
  const travelled = event.deltaY * (event.deltaMode ? 40 : 1);
  if (event.ctrlKey || event.metaKey || count === 1) return zoomBy(2 ** (-clamp(travelled, -40, 40) / 120), toScan(event));
  wheeled += travelled; // a touchpad sends many small steps
  if (Math.abs(wheeled) < 40 || pending) return;
  show(view.index + Math.sign(wheeled));
  wheeled = 0;
};

function onDrag(element, act) {
  if (element) element.onpointerdown = element.onpointermove = (event) => event.buttons === 1 && !pending && act(event);
}
onDrag($("#profile"), (event) => {
  const box = $("#profile").getBoundingClientRect();
  show(Math.floor(((event.clientX - box.left) / box.width) * count));
});
onDrag($("#enface"), (event) => {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("#enface").getScreenCTM().inverse());
  const distances = data.enface.lines.map((line) => Math.abs(line - y));
  show(distances.indexOf(Math.min(...distances)));
  if (tools.movingGrid) moveGrid(view.index, (x / data.enface.width) * columns);
});

function showMap(chosen) {
  $$("[data-map]").forEach((button, index) => (button.ariaPressed = index === chosen));
  $$("#enface image").forEach((image, index) => image.setAttribute("visibility", index === chosen ? "visible" : "hidden"));
  $$(".enface .scale").forEach((scale, index) => (scale.hidden = index !== chosen));
}

const clicks = {
  "[data-tool]": ({ tool }) => choose({ tool, movingGrid: false }),
  "[data-label]": ({ label }) => choose({ label: Number(label), tool: "brush", movingGrid: false }),
  "[data-layer]": refresh,
  "[data-bscan]": ({ bscan }) => show(Number(bscan)),
  "[data-map]": ({ map }) => showMap(Number(map)),
  "#grid-tool": () => choose({ movingGrid: !tools.movingGrid }),
  "#undo": () => travel(past, future),
  "#redo": () => travel(future, past),
  "#discard": discard,
  "#save": save,
  "#zoom-in": () => zoomBy(1.4),
  "#zoom-out": () => zoomBy(1 / 1.4),
  "#zoom-fit": fit,
};
for (const [selector, act] of Object.entries(clicks)) {
  for (const element of $$(selector)) {
    element.onclick = (event) => {
      if (event.detail) element.blur(); // so that Space shows the bare scan
      act(element.dataset);
    };
  }
}
$("#size").onpointerup = () => $("#size").blur();

function keyAction(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) {
    const redo = () => travel(future, past);
    return { z: event.shiftKey ? redo : () => travel(past, future), y: redo, s: save }[key];
  }
  const step = { ...BSCAN_KEYS, ArrowUp: upwards, ArrowDown: -upwards }[event.key];
  if (step && count > 1) return () => show(view.index + step);
  if (key in TOOL_KEYS) return () => $(`[data-tool="${TOOL_KEYS[key]}"]`)?.click();
  if (key in classes) return () => choose({ label: Number(key), tool: "brush" });
  if (key === " " && event.target === document.body) return () => showBare(true);
  return {
    "+": () => zoomBy(1.4),
    "=": () => zoomBy(1.4),
    "-": () => zoomBy(1 / 1.4),
    0: fit,
    "[": () => $("#size").stepDown(),
    "]": () => $("#size").stepUp(),
    escape: () => choose({ tool: "pan", movingGrid: false }),
  }[key];
}

function showBare(bare) {
  if (view.bare === bare) return;
  view.bare = bare;
  refresh();
}

addEventListener("keydown", (event) => {
  const act = !pending && !event.altKey && event.target.type !== "range" && keyAction(event);
  if (!act) return;
  event.preventDefault();
  act();
});
addEventListener("keyup", (event) => event.key === " " && showBare(false));
addEventListener("blur", () => showBare(false));
new ResizeObserver(draw).observe(canvas);
matchMedia("print").onchange = draw;

choose({});
fit();
refresh();
resumeEdits();
document.body.dataset.ready = "true";
