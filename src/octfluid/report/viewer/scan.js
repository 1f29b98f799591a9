// A scan as report/viewer_data.py describes it, and a mask laid over it.
import { range, sum } from "./dom.js";
import { countPixels } from "./mask.js";

async function unpack(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length).map((_, at) => letters.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

/** What no grader changes: the pictures, the geometry, and the mask and surfaces to start from. */
export class Scan {
  /** Where the grid lies if no grader has placed it. */
  foundCentre = null;
  #pictures = new Map();

  /** `pictureUrl(kind, index)` gives the address of a "bscan", its "doubt", or the "fundus". */
  static async load(data, pictureUrl) {
    const parts = await Promise.all([data.runs, data.surfaces, data.flaws].map(unpack));
    const [count, rows, columns] = data.shape;
    return Object.assign(new Scan(), data, {
      count,
      rows,
      columns,
      pictureUrl,
      runs: await parts[0].json(),
      surfaces: new Float32Array(await parts[1].arrayBuffer()),
      flaws: new Uint8Array(await parts[2].arrayBuffer()),
    });
  }

  /** The labels that count towards a figure, given by its key: "fluid", or one class. */
  labelsOf(key) {
    const counts = (lesion) => (key === "fluid" ? lesion.is_fluid : lesion.key === key);
    return this.classes.filter(counts).map((lesion) => lesion.number);
  }

  /** A surface's depth in each A-scan of a B-scan, NaN where it was not traced. */
  depths(name, index) {
    const start = (this.surfaceNames.indexOf(name) * this.count + index) * this.columns;
    return this.surfaces.subarray(start, start + this.columns);
  }

  /** For each A-scan of a B-scan, 0 or the number of what makes it hard to read. */
  flawsOf(index) {
    return this.flaws.subarray(index * this.columns, (index + 1) * this.columns);
  }

  /** A picture, which may still be loading. One that fails is asked for again the next time. */
  picture(kind, index) {
    const key = `${kind} ${index}`;
    if (!this.#pictures.has(key)) {
      const image = Object.assign(new Image(), { src: this.pictureUrl(kind, index) });
      image.addEventListener("error", () => this.#pictures.delete(key));
      this.#pictures.set(key, image);
    }
    return this.#pictures.get(key);
  }
}

export const isLoaded = (image) => image.complete && image.naturalWidth > 0;

export const NO_MARKS = Object.freeze({
  bscans: {},
  surfaces: {},
  fovea: null,
  comment: "",
  picked: null,
});

/** A scan with one grader's marks, as review/marks.py describes them, or with none. */
export class MarkedScan {
  /** The rows of surfaces that the server has moved to follow an edit of PED. */
  followed = {};

  constructor(scan, marks = NO_MARKS) {
    Object.assign(this, { scan, marks });
  }

  get centre() {
    return this.marks.fovea ?? this.scan.foundCentre;
  }

  runs(index) {
    return this.marks.bscans[index] ?? this.scan.runs[index];
  }

  /** A surface's depths, with null or NaN where it was not traced. */
  depths(name, index) {
    const moved = this.marks.surfaces[name]?.[index] ?? this.followed[name]?.[index];
    return moved ?? this.scan.depths(name, index);
  }

  isEdited(index) {
    const parts = [this.marks.bscans, ...Object.values(this.marks.surfaces)];
    return parts.some((bscans) => index in bscans);
  }

  pixels(key, index) {
    return countPixels(this.runs(index), this.scan.labelsOf(key));
  }

  /** The total of "fluid" or of one class, in the scan's unit. */
  amount(key) {
    return sum(this.scan.perPixel.map((each, index) => each * this.pixels(key, index)));
  }

  /** The readable B-scan with most fluid, then with most PED, then nearest the middle. */
  wettest() {
    const { count, readable } = this.scan;
    const more = (key, one, other) => this.pixels(key, other) - this.pixels(key, one);
    const offCentre = (index) => Math.abs(index - (count - 1) / 2);
    const order = (a, b) => more("fluid", a, b) || more("ped", a, b) || offCentre(a) - offCentre(b);
    return range(count)
      .filter((index) => readable[index])
      .sort(order)[0];
  }
}
