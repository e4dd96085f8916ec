// Every action changes the address, and the page is drawn from the address alone.

import { currentState, go, onState, stateOf } from "./address.js";
import { drawControls, listenToControls, settled } from "./controls.js";
import { trials } from "./data.js";
import { drawDetail, listenToTabs } from "./detail.js";
import { byId } from "./dom.js";
import { drawMatrix, focusMatrix, listenToMatrix } from "./matrix.js";
import { searchable } from "./search.js";
import { matching, selected } from "./selection.js";
import { listenForTips } from "./tips.js";

let selection;
let drawing;

async function draw() {
  const { hash } = location;
  const state = settled(currentState());
  drawControls(state);
  const texts = state.search ? await searchable() : [];
  if (hash !== location.hash) return;
  const shown = matching(trials, state, (trial) => texts[trial.index]);
  selection = selected(shown, state);
  drawMatrix(shown, selection);
  await drawDetail(selection, state);
}

const placeOf = (trial) => ({ task: trial?.task ?? "", trial: trial?.name ?? "" });

function reveal(id) {
  byId(id).scrollIntoView();
  if (id === "trials" && selection) focusMatrix();
  else byId(id).focus({ preventScroll: true });
}

/** On a narrow screen, the trial that a link names lies below the matrix. */
async function revealLinked() {
  await drawing;
  reveal("trials");
  if (currentState().task) byId("trial").scrollIntoView({ block: "nearest" });
}

const actions = {
  change: (changes, options) => go({ ...placeOf(selection), ...changes }, options),
  select: (trial, options) => go(placeOf(trial), options),
  async toMatrix() {
    await drawing;
    focusMatrix();
  },
  async play() {
    actions.change({ view: "replay" });
    await drawing;
    byId("play")?.click();
  },
};

/** A link names a whole state, but for the verdict that is being read. */
function follow(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go({ ...stateOf(link.hash), versus: currentState().versus });
  revealLinked();
}

listenToControls(actions);
listenToMatrix(actions);
listenToTabs(actions);
listenForTips();
document.addEventListener("click", follow);
for (const button of document.querySelectorAll("[data-reveal]")) {
  button.addEventListener("click", () => reveal(button.dataset.reveal));
}
onState(() => (drawing = draw()));
drawing = draw();

// After a reload or Back, the browser puts the page where it was.
const isNewVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (isNewVisit && currentState().task) revealLinked();
