// Edits, their history, and keeping them safe.
const storageKey = `octfluid:${data.scanHash}:${data.labelsHash}:${data.basedOn.revision}:${data.basedOn.reading}`;
const originals = new Map(); // the runs of each B-scan that has been touched, as first shown
const [past, future] = [[], []];
let [pending, unsaved] = [null, false];

const snapshot = (indices) => ({
  centre: view.centre,
  bscans: Object.fromEntries([...indices].map((index) => [index, toRuns(planes[index])])),
});

function beginEdit() {
  pending = snapshot([]);
}

function touch(index) {
  pending.bscans[index] ??= toRuns(planes[index]);
  if (!originals.has(index)) originals.set(index, pending.bscans[index]);
}

function endEdit() {
  const before = pending;
  pending = null;
  if (JSON.stringify(before) === JSON.stringify(snapshot(Object.keys(before.bscans)))) return;
  past.push(before);
  future.length = 0;
  edited();
}

// One undoable step to a given state.
function editTo(state) {
  beginEdit();
  Object.keys(state.bscans).map(Number).forEach(touch);
  restore(state);
  endEdit();
}

function restore(state) {
  view.centre = state.centre;
  for (const [index, runs] of Object.entries(state.bscans)) fromRuns(planes[index], runs);
}

function travel(from, to) {
  if (!from.length || pending) return;
  const state = from.pop();
  const indices = Object.keys(state.bscans).map(Number);
  to.push(snapshot(indices));
  restore(state);
  if (indices.length && !indices.includes(view.index)) view.index = indices[0];
  edited();
}

function edited() {
  for (const index of originals.keys()) {
    data.fluidPixels[index] = countFluid(planes[index]);
    bars[index].classList.toggle("edited", String(toRuns(planes[index])) !== String(originals.get(index)));
  }
  unsaved = true;
  try {
    localStorage.setItem(storageKey, JSON.stringify(snapshot(originals.keys())));
  } catch {
    // Storage may be full or off. Leaving the page still asks first.
  }
  $("#undo").disabled = !past.length;
  $("#redo").disabled = !future.length;
  $("#save").disabled = $("#discard").disabled = false;
  const total = data.fluidPixels.reduce((sum, pixels, index) => sum + pixels * data.perPixel[index], 0);
  $("#status").textContent = `Unsaved edits · total fluid now ${formatAmount(total)}`;
  placeGrid();
  refresh();
}

function save() {
  const name = `${data.scan}.correction.json`;
  const correction = {
    format: "octfluid-correction",
    format_version: data.formatVersion,
    scan: data.scan,
    scan_sha256: data.scanHash,
    based_on: data.basedOn,
    fovea: String(view.centre) === String(data.centre) ? null : view.centre,
    bscans: snapshot(originals.keys()).bscans,
  };
  const href = URL.createObjectURL(new Blob([JSON.stringify(correction)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  unsaved = false;
  $("#status").textContent = `Saved ${name}. Apply it with: octfluid correct RESULT FILE --grader NAME`;
}

function discard() {
  editTo({ centre: data.centre, bscans: Object.fromEntries(originals) });
}

function resumeEdits() {
  let stored = null;
  try {
    stored = JSON.parse(localStorage.getItem(storageKey));
  } catch {
    return;
  }
  if (stored) editTo(stored);
  if (past.length) $("#status").textContent += " · restored from last time";
}

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
