// What the page tells and asks the grader.
import { $, element } from "../../report/viewer/dom.js";

const TOAST_MS = 4500;
let toastTimer = null;

/** A remark that goes away by itself. */
export function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").textContent = ""), TOAST_MS);
}

/**
 * Ask a question, and give the key of the answer, or "" for Escape.
 *
 * `answers` holds each button's words by key, and Enter gives the first. With `insist`, only a
 * button ends the question.
 */
export function ask({ title, text, answers, field = null, insist = false }) {
  const buttons = Object.entries(answers).map(([value, words], index) => {
    const button = element("button", { value, className: index ? "" : "primary" }, words);
    button.addEventListener("click", () => dialog.close(value));
    return button;
  });
  const parts = [element("h2", {}, title), element("p", {}, text), field ?? ""];
  const dialog = element("dialog", {}, ...parts, element("footer", {}, ...buttons));
  field?.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    buttons[0].click();
  });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      if (insist && !dialog.returnValue) return dialog.showModal();
      dialog.remove();
      document.activeElement.blur();
      return resolve(dialog.returnValue);
    });
  });
}

const alarms = new Map();

/** Say loudly that work cannot be saved, or with a null cause that this `source` is well again. */
export function setAlarm(source, cause) {
  if (cause) alarms.set(source, cause);
  else alarms.delete(source);
  $("#alarm").hidden = !alarms.size;
  $("#alarm-cause").textContent = [...alarms.values()][0] ?? "";
  document.body.classList.toggle("cannot-save", alarms.size > 0);
}

export const cannotSave = () => alarms.size > 0;

export function stateBadge(state) {
  return element("span", { className: "badge state", dataset: { state } }, state);
}
