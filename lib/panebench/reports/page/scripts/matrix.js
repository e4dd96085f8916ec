// The matrix of trials: a row for each task, a column for each side, and a button for each trial.

import { trials } from "./data.js";
import { byId, scrollWithin } from "./dom.js";

const matrix = byId("matrix");
const dots = [...matrix.querySelectorAll(".dot")];
const enabledIn = (part) => [...part.querySelectorAll(".dot:enabled")];
export const currentDot = () => matrix.querySelector("[aria-current]");

export function drawMatrix(shown, trial) {
  const hadFocus = matrix.contains(document.activeElement);
  const enabled = new Set(shown);
  for (const [index, dot] of dots.entries()) dot.toggleAttribute("disabled", !enabled.has(trials[index]));
  for (const row of matrix.tBodies[0].rows) row.toggleAttribute("hidden", !row.querySelector(":enabled"));
  byId("shown").textContent = `${shown.length} of ${trials.length}`;
  markCurrent(currentDot(), false);
  markCurrent(dots[trial?.index], true);
  if (trial) scrollWithin(matrix.parentElement, currentDot(), matrix.tHead.offsetHeight + 8);
  if (hadFocus) focusMatrix();
}

function markCurrent(dot, isCurrent) {
  if (dot) Object.assign(dot, { tabIndex: isCurrent ? 0 : -1, ariaCurrent: isCurrent ? "true" : null });
}

export function focusMatrix() {
  currentDot()?.focus({ preventScroll: true });
  currentDot()?.scrollIntoView({ block: "nearest" });
}

function along(dot, step) {
  const enabled = enabledIn(matrix);
  return enabled[enabled.indexOf(dot) + step];
}

/** The nearest task above or below that shows a trial of the same side. */
function across(dot, sibling) {
  const cell = dot.closest("td");
  for (let row = cell.parentElement[sibling]; row; row = row[sibling]) {
    const enabled = enabledIn(row.cells[cell.cellIndex]);
    if (enabled.length) return enabled[enabledIn(cell).indexOf(dot)] ?? enabled.at(-1);
  }
}

const MOVES = {
  ArrowLeft: (dot) => along(dot, -1),
  ArrowRight: (dot) => along(dot, 1),
  ArrowUp: (dot) => across(dot, "previousElementSibling"),
  ArrowDown: (dot) => across(dot, "nextElementSibling"),
  Home: () => enabledIn(matrix)[0],
  End: () => enabledIn(matrix).at(-1),
};

export function listenToMatrix({ change, select, play }) {
  const trialOf = (dot) => trials[dots.indexOf(dot)];
  matrix.addEventListener("keydown", (event) => {
    if (!MOVES[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const dot = MOVES[event.key](currentDot());
    if (dot) select(trialOf(dot), { replace: event.repeat });
  });
  matrix.addEventListener("click", (event) => {
    const dot = event.target.closest(".dot");
    const isByKeyboard = event.detail === 0;
    if (dot && dot === currentDot() && isByKeyboard) play();
    else if (dot) select(trialOf(dot));
    const row = event.target.closest("tbody th")?.parentElement;
    if (row) {
      change({ task: trialOf(enabledIn(row)[0]).task, trial: "" });
      focusMatrix();
    }
  });
}
