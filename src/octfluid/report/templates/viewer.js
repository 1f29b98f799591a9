// Drawing the B-scan, and what follows it on the map and the profile.
const canvas = $("#bscan");
const view = { index: data.start, zoom: 1, x: 0, y: 0, bare: false, brush: null, centre: data.centre };
const tint = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
const images = data.images.map((src) => Object.assign(new Image(), { src, onload: () => draw() }));
const bars = data.fluidPixels.map(() => $("#profile").appendChild(document.createElement("i")));
const labelColour = (label) => classes[label].colour;
const isShown = (layer) => !view.bare && $(`[data-layer="${layer}"]`)?.checked;
let outlines = {};

function formatAmount(value) {
  const digits = data.unit === "px" || value >= 100 || value === 0 ? 0 : value >= 1 ? 1 : 3;
  const text = value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return `${text} ${data.unit}`;
}

// Screen pixels for one A-scan and for one row.
function scales() {
  const tall = (data.focus[1] - data.focus[0]) * data.aspect;
  const across = view.zoom * Math.min(canvas.clientWidth / columns, canvas.clientHeight / tall);
  return [across, across * data.aspect];
}

function toScan(event) {
  const box = canvas.getBoundingClientRect();
  const [across, down] = scales();
  return {
    x: view.x + (event.clientX - box.left - box.width / 2) / across,
    y: view.y + (event.clientY - box.top - box.height / 2) / down,
  };
}

function fit() {
  Object.assign(view, { zoom: 1, x: columns / 2, y: (data.focus[0] + data.focus[1]) / 2 });
  draw();
}

function zoomBy(factor, about = view) {
  const gain = clamp(view.zoom * factor, 0.4, 20) / view.zoom;
  Object.assign(view, {
    zoom: view.zoom * gain,
    x: about.x + (view.x - about.x) / gain,
    y: about.y + (view.y - about.y) / gain,
  });
  draw();
}

function show(index) {
  view.index = clamp(index, 0, count - 1);
  refresh();
}

// After a change of B-scan, mask or layers.
function refresh() {
  traceMask();
  const most = Math.max(...data.fluidPixels, 1);
  bars.forEach((bar, index) => {
    bar.style.setProperty("--level", `${Math.ceil((100 * data.fluidPixels[index]) / most)}%`);
    bar.classList.toggle("current", index === view.index);
    bar.classList.toggle("unread", !isReadable(index));
  });
  const pixels = data.fluidPixels[view.index];
  const area = data.depthUm && data.ascanUm ? `${((pixels * data.depthUm * data.ascanUm) / 1e6).toFixed(3)} mm²` : `${pixels} px`;
  const place = count > 1 ? `B-scan ${view.index + 1} of ${count} · ` : "";
  $("#where").textContent = place + (isReadable(view.index) ? `${area} of fluid` : "no retina found: not measured");
  for (const end of ["y1", "y2"]) $("#enface-line")?.setAttribute(end, data.enface.lines[view.index]);
  draw();
}

function traceMask() {
  const plane = planes[view.index];
  const picture = new ImageData(columns, rows);
  const rgba = (colour, alpha) => [...[1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)), alpha];
  const colours = Array.from({ length: 16 }, (_, pixel) => {
    if (pixel >> 2 && isShown("doubt")) return rgba(data.colours.doubt, 30 + 62 * (pixel >> 2));
    return isShown(pixel & 3) ? rgba(labelColour(pixel & 3), 58) : null;
  });
  outlines = Object.fromEntries(Object.keys(classes).filter(isShown).map((label) => [label, new Path2D()]));
  plane.forEach((pixel, at) => {
    if (!pixel) return;
    if (colours[pixel]) picture.data.set(colours[pixel], 4 * at);
    const path = outlines[pixel & 3];
    if (!path) return;
    const [x, y] = [at % columns, Math.floor(at / columns)];
    const edge = (neighbour, x0, y0, x1, y1) => {
      if ((plane[neighbour] & 3) === (pixel & 3)) return;
      path.moveTo(x0, y0);
      path.lineTo(x1, y1);
    };
    edge(at - 1, x, y, x, y + 1);
    edge(at + 1, x + 1, y, x + 1, y + 1);
    edge(at - columns, x, y, x + 1, y);
    edge(at + columns, x, y + 1, x + 1, y + 1);
  });
  tint.getContext("2d").putImageData(picture, 0, 0);
}

function surfacePath() {
  const path = new Path2D();
  for (let surface = 0; surface < surfaces.length / (count * columns); surface++) {
    const depths = surfaces.subarray((surface * count + view.index) * columns).subarray(0, columns);
    depths.forEach((y, x) => y >= 0 && path[depths[x - 1] >= 0 ? "lineTo" : "moveTo"](x + 0.5, y));
  }
  return path;
}

function draw() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  const [across, down] = scales();
  const place = new DOMMatrix([across, 0, 0, down, width / 2 - view.x * across, height / 2 - view.y * down]);
  const stroke = (path, colour) => {
    const placed = new Path2D();
    placed.addPath(path, place);
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1.2, lineCap: "square" });
    pen.stroke(placed);
  };
  pen.scale(devicePixelRatio, devicePixelRatio);
  const area = [place.e, place.f, columns * across, rows * down];
  if (images[view.index].complete) pen.drawImage(images[view.index], ...area);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(tint, ...area);
  for (const [label, path] of Object.entries(outlines)) stroke(path, labelColour(label));
  if (isShown("surfaces")) stroke(surfacePath(), data.colours.surfaces);
  if (view.centre && Math.round(view.centre[0]) === view.index && !view.bare) {
    pen.fillStyle = "#fff";
    pen.fill(new Path2D(`M${place.e + (view.centre[1] + 0.5) * across} 9l-5 -9h10z`));
  }
  if (view.brush) {
    const ring = new Path2D();
    ring.ellipse(view.brush.x, view.brush.y, view.brush.radius, view.brush.radius / data.aspect, 0, 0, 7);
    stroke(ring, "#fff");
  }
  drawScaleBar(pen, height, across, down);
}

// An L, since depth and width are on different scales.
function drawScaleBar(pen, height, across, down) {
  const known = data.depthUm && data.ascanUm;
  const [wide, tall] = known ? [across / data.ascanUm, down / data.depthUm] : [across, down];
  const length = [1000, 500, 200, 100, 50, 20, 10, 5].find((each) => each * Math.max(wide, tall) < 110) ?? 1;
  Object.assign(pen, { strokeStyle: "#fff", fillStyle: "#fff", lineWidth: 2, font: "11px sans-serif" });
  Object.assign(pen, { shadowColor: "#000", shadowBlur: 4 });
  pen.stroke(new Path2D(`M14 ${height - 14 - length * tall}V${height - 14}h${length * wide}`));
  pen.fillText(`${length} ${known ? "µm" : "px"}`, 20, height - 21);
}

function placeGrid() {
  if (!view.centre) return;
  const { lines, width } = data.enface;
  const [below, share] = [Math.floor(view.centre[0]), view.centre[0] % 1];
  const y = lines[below] * (1 - share) + lines[Math.ceil(view.centre[0])] * share;
  $("#enface .grid").setAttribute("transform", `translate(${((view.centre[1] + 0.5) * width) / columns} ${y})`);
}
