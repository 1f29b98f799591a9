// The labels of a scan. A B-scan is kept as runs: label, length, label, length, row by row.
// An array of runs is never changed, so it can be shared, and compared by identity.

export function toRuns(plane) {
  const runs = [];
  for (let start = 0, end = 0; start < plane.length; start = end) {
    while (end < plane.length && plane[end] === plane[start]) end++;
    runs.push(plane[start], end - start);
  }
  return runs;
}

/** One label for each pixel, row by row. */
export function toPlane(runs, size) {
  const plane = new Uint8Array(size);
  for (let run = 0, at = 0; run < runs.length; at += runs[run + 1], run += 2) {
    if (runs[run]) plane.fill(runs[run], at, at + runs[run + 1]);
  }
  return plane;
}

export function areEqual(one, other) {
  return one === other || (one.length === other.length && one.every((v, at) => v === other[at]));
}

const counted = new WeakMap();

/** The number of pixels that have any of these labels. */
export function countPixels(runs, labels) {
  if (!counted.has(runs)) {
    const counts = [];
    for (let run = 0; run < runs.length; run += 2) {
      counts[runs[run]] = (counts[runs[run]] ?? 0) + runs[run + 1];
    }
    counted.set(runs, counts);
  }
  return labels.reduce((total, label) => total + (counted.get(runs)[label] ?? 0), 0);
}

/** By label, the area and the outline of its pixels as paths, in pixels of the scan. */
export function trace(runs, rows, columns) {
  const plane = toPlane(runs, rows * columns);
  const shapes = new Map();
  for (let run = 0, at = 0; run < runs.length; at += runs[run + 1], run += 2) {
    const label = runs[run];
    if (!label) continue;
    if (!shapes.has(label)) shapes.set(label, { area: new Path2D(), outline: new Path2D() });
    const { area, outline } = shapes.get(label);
    const line = (x0, y0, x1, y1) => {
      outline.moveTo(x0, y0);
      outline.lineTo(x1, y1);
    };
    // A run may go on into the next row.
    for (let start = at; start < at + runs[run + 1];) {
      const [y, left] = [Math.floor(start / columns), start % columns];
      const right = Math.min(columns, left + at + runs[run + 1] - start);
      area.rect(left, y, right - left, 1);
      line(left, y, left, y + 1);
      line(right, y, right, y + 1);
      for (let x = left; x < right; x++) {
        if (plane[(y - 1) * columns + x] !== label) line(x, y, x + 1, y);
        if (plane[(y + 1) * columns + x] !== label) line(x, y + 1, x + 1, y + 1);
      }
      start += right - left;
    }
  }
  return shapes;
}
