// The scan's data, and pure operations on its masks.
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const data = JSON.parse($("#data").textContent);
const [count, rows, columns] = data.shape;
// The lesion classes that this mask may hold, by label.
const classes = Object.fromEntries(data.classes.map((lesion) => [lesion.number, lesion]));
const fluidLabels = data.classes.filter((lesion) => lesion.is_fluid).map((lesion) => lesion.number);

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

// A pixel has its label in the two low bits, and its level of doubt in the next two.
const planes = (await Promise.all(data.planes.map(inflate))).map((bytes) => new Uint8Array(bytes));
const surfaces = new Int16Array(await inflate(data.surfaces));
const isReadable = (index) => data.fluidPixels[index] !== null;

function setLabel(plane, at, label) {
  plane[at] = (plane[at] & 12) | label;
}

// Labels as [label, length, label, length, ...], row by row.
function toRuns(plane) {
  const runs = [];
  for (let start = 0, end = 0; start < plane.length; start = end) {
    while (end < plane.length && (plane[end] & 3) === (plane[start] & 3)) end++;
    runs.push(plane[start] & 3, end - start);
  }
  return runs;
}

function fromRuns(plane, runs) {
  for (let run = 0, at = 0; run < runs.length; run += 2) {
    for (const end = at + runs[run + 1]; at < end; at++) setLabel(plane, at, runs[run]);
  }
}

function countFluid(plane) {
  return plane.reduce((sum, pixel) => sum + fluidLabels.includes(pixel & 3), 0);
}

// A stroke of a brush that is round on the screen.
function paintStroke(plane, from, to, radius, label) {
  const steps = Math.ceil(Math.hypot(to.x - from.x, to.y - from.y)) || 1;
  const tall = radius / data.aspect;
  for (let step = 0; step <= steps; step++) {
    const x = Math.floor(from.x + ((to.x - from.x) * step) / steps);
    const y = Math.floor(from.y + ((to.y - from.y) * step) / steps);
    for (let row = Math.max(Math.ceil(y - tall), 0); row < Math.min(y + tall, rows); row++) {
      const half = radius * Math.sqrt(Math.max(1 - ((row - y) / tall) ** 2, 0));
      for (let column = Math.max(Math.floor(x - half) + 1, 0); column < Math.min(x + half, columns); column++) {
        setLabel(plane, row * columns + column, label);
      }
    }
  }
}

// Relabels the pocket at a pixel. `touch` hears of each B-scan before it changes.
function fillPocket(index, at, label, throughVolume, touch) {
  const old = planes[index][at] & 3;
  const waiting = old === label ? [] : [[index, at]];
  while (waiting.length) {
    const [bscan, pixel] = waiting.pop();
    if (planes[bscan]?.[pixel] === undefined || (planes[bscan][pixel] & 3) !== old) continue;
    touch(bscan);
    setLabel(planes[bscan], pixel, label);
    waiting.push([bscan, pixel - columns], [bscan, pixel + columns]);
    if (pixel % columns > 0) waiting.push([bscan, pixel - 1]);
    if (pixel % columns < columns - 1) waiting.push([bscan, pixel + 1]);
    if (throughVolume) waiting.push([bscan - 1, pixel], [bscan + 1, pixel]);
  }
}
