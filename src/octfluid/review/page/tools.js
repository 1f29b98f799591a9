// The tools, and what the pointer does with each of them on the B-scan.
import { $, $$, clamp, element, formatAmount, setPressed } from "../../report/viewer/dom.js";
import { MarkedScan } from "../../report/viewer/scan.js";
import { fillPocket, paintLine, planeOf, traceLine, withPlanes, withSurface } from "./edits.js";
import { ask, toast } from "./messages.js";

const REACH_PER_SIZE = 5; // A-scans over which a dragged surface is blended, for each of the size

export class Tools {
  tool = "pan";
  label = 1;
  /** A promise that is kept once no stroke is being drawn. */
  strokeEnded = Promise.resolve();
  #endStroke = null;
  #editor = null;
  #stroke = null; // while the button is down: gives the marks for the pointer's next place
  #pointer = null;

  constructor(viewer, navigation) {
    this.viewer = viewer;
    navigation.onMapClick = (index, ascan) => this.tool === "grid" && this.#moveGrid(index, ascan);
    for (const button of $$("[data-tool]")) {
      button.addEventListener("click", () => this.choose(button.dataset.tool));
    }
    const listen = (type, listener) => $("#bscan").addEventListener(type, listener);
    listen("pointerdown", (event) => this.#onDown(event));
    listen("pointermove", (event) => this.#onMove(event));
    listen("pointerup", () => this.#onUp());
    listen("pointercancel", () => this.#onUp());
    listen("lostpointercapture", () => this.#onUp()); // as when a dialog opens over the stroke
    listen("pointerleave", () => {
      this.#pointer = null;
      viewer.redraw();
    });
  }

  get #size() {
    return $("#size").valueAsNumber;
  }

  /** Work on the scan of this editor, with the tool that was in hand. */
  open(editor) {
    this.#editor = editor;
    const { scan } = editor.marked;
    const button = ({ number, name, full_name, colour }) => {
      const dot = element("i", { className: "dot" });
      dot.style.background = colour;
      const title = `Paint: ${full_name} (${number})`;
      const made = element("button", { title, dataset: { label: number } }, dot, name);
      made.addEventListener("click", () => this.chooseLabel(number));
      return made;
    };
    $("#labels").replaceChildren(...scan.classes.map(button));
    $('[data-tool="retype"]').disabled = scan.labelsOf("fluid").length < 2;
    $('[data-tool="grid"]').disabled = scan.unit !== "nL";
    if (!scan.classes.some((lesion) => lesion.number === this.label)) this.label = 1;
    this.choose($(`[data-tool="${this.tool}"]`).disabled ? "pan" : this.tool);
  }

  choose(tool) {
    if ($(`[data-tool="${tool}"]`).disabled) return;
    this.tool = tool;
    this.viewer.leftButtonMoves = tool === "pan";
    $("#bscan").classList.toggle("editing", tool !== "pan");
    setPressed($$("[data-tool]"), (button) => button.dataset.tool === tool);
    setPressed($$("[data-label]"), (button) => button.dataset.label === String(this.label));
    if (this.#isSurfaceTool) this.viewer.showLayer("surfaces");
    this.viewer.redraw();
  }

  chooseLabel(label) {
    if (!$(`[data-label="${label}"]`)) return;
    this.label = label;
    this.choose("brush");
  }

  /** Draw the brush's ring, or the surface that is in hand. */
  decorate(pane, index) {
    if (this.#isSurfaceTool && !this.viewer.isBare) pane.drawSurface(this.tool, index, 2.4);
    if (!this.#pointer || !["brush", "eraser"].includes(this.tool)) return;
    const [ring, { x, y }] = [new Path2D(), this.#pointer];
    ring.ellipse(x, y, this.#size, this.#size / pane.marked.scan.aspect, 0, 0, 2 * Math.PI);
    pane.stroke(ring, "#fff");
  }

  get #isSurfaceTool() {
    return this.#editor.marked.scan.surfaceNames.includes(this.tool);
  }

  #onDown(event) {
    const { main, index } = this.viewer;
    if (event.button !== 0 || this.tool === "pan" || this.#stroke) return;
    if (!this.#editor.allowsEdits()) return;
    const point = main.toScan(event);
    if (!main.isReady) {
      toast("That was not applied, because this B-scan is not shown yet.");
    } else if (this.tool === "grid") {
      this.#moveGrid(index, point.x);
    } else if (!main.marked.scan.readable[index]) {
      toast("No retina was found in this B-scan, so it is not measured and cannot be edited.");
    } else if (["remove", "retype"].includes(this.tool)) {
      this.#clickPocket(index, point, event.shiftKey);
    } else {
      main.element.setPointerCapture(event.pointerId);
      this.#stroke = this.#isSurfaceTool ? this.#dragSurface(index) : this.#paint(index);
      this.strokeEnded = new Promise((resolve) => (this.#endStroke = resolve));
      this.viewer.isHeld = true;
      this.#pointer = point;
      this.#onMove(event);
    }
  }

  #onMove(event) {
    const [from, to] = [this.#pointer, this.viewer.main.toScan(event)];
    this.#pointer = to;
    if (this.#stroke) this.#editor.preview(this.#stroke(from ?? to, to));
    else if (["brush", "eraser"].includes(this.tool)) this.viewer.redraw();
  }

  #onUp() {
    if (!this.#stroke) return;
    this.#stroke = null;
    this.viewer.isHeld = false;
    this.#editor.commit(this.#editor.marked.marks);
    this.#endStroke();
  }

  /** The scan as it is before a stroke. */
  #snapshot() {
    const { scan, marks, followed } = this.#editor.marked;
    return Object.assign(new MarkedScan(scan, marks), { followed });
  }

  #paint(index) {
    const [before, label] = [this.#snapshot(), this.tool === "brush" ? this.label : 0];
    if (label) this.viewer.showLayer(label);
    const labels = before.scan.classes.map((lesion) => lesion.number);
    const spared = new Set(labels.filter((each) => !this.viewer.isShown(each)));
    const plane = planeOf(before, index);
    return (from, to) => {
      paintLine(plane, before.scan, { from, to, radius: this.#size, label, spared });
      return withPlanes(before, [[index, plane]]);
    };
  }

  #dragSurface(index) {
    const [before, traced] = [this.#snapshot(), new Map()];
    this.viewer.showLayer("surfaces");
    return (from, to) => {
      traceLine(traced, before.scan, from, to);
      const reach = REACH_PER_SIZE * this.#size;
      return withSurface(before, { name: this.tool, index, traced, reach });
    };
  }

  async #clickPocket(index, { x, y }, throughVolume) {
    const [editor, { scan }] = [this.#editor, this.#editor.marked];
    const at = Math.floor(y) * scan.columns + Math.floor(x);
    const old = x >= 0 && x < scan.columns ? planeOf(editor.marked, index)[at] : 0;
    if (!old || !this.viewer.isShown(old)) return;
    const fluids = scan.labelsOf("fluid");
    if (this.tool === "retype" && !fluids.includes(old)) {
      toast("Retype swaps IRF and SRF. To change a PED, paint over it.");
      return;
    }
    const label = this.tool === "remove" ? 0 : fluids.find((each) => each !== old);
    const { planes, amount } = fillPocket(editor.marked, { index, at, label, throughVolume });
    const lesion = scan.classes.find((each) => each.number === old);
    const what = `${formatAmount(amount, scan.unit)} of ${lesion.name}`;
    const verb = label ? "Retype" : "Remove";
    if (planes.size > 1) {
      const total = formatAmount(editor.marked.amount(lesion.key), scan.unit);
      const answer = await ask({
        title: `${verb} ${what}?`,
        text: `This pocket runs through ${planes.size} B-scans. The scan holds ${total} in all.`,
        answers: { yes: verb, no: "Cancel" },
      });
      if (answer !== "yes" || !editor.allowsEdits()) return; // a conflict may have come meanwhile
    }
    if (label) this.viewer.showLayer(label);
    editor.commit(withPlanes(editor.marked, planes));
    toast(`${verb}d ${what}. Ctrl+Z undoes it.`);
  }

  #moveGrid(index, ascan) {
    if (!this.#editor.allowsEdits()) return;
    const { marks, scan } = this.#editor.marked;
    this.#editor.commit({
      ...marks,
      fovea: [index, clamp(Math.floor(ascan), 0, scan.columns - 1)],
    });
    this.choose("pan");
  }
}
