// Every action changes the address, and the page is drawn from the address alone.

import { currentState, FILTERS, setAddress, stateOf } from "./address.js";
import { drawControls, listenToControls, settled } from "./controls.js";
import { trials } from "./data.js";
import { drawDetail, listenToTabs } from "./detail.js";
import { byId, isOnScreen } from "./dom.js";
import { currentDot, drawMatrix, focusMatrix, listenToMatrix } from "./matrix.js";
import { drawNotice } from "./notice.js";
import { arrive, keepPlace, listenToPlace } from "./place.js";
import { searchable } from "./search.js";
import { matching, selected } from "./selection.js";
import { listenForTips } from "./tips.js";

let selection;
let drawing;

const namesOf = (trial) => ({ task: trial?.task ?? "", trial: trial?.name ?? "" });

/** After an action on the page, the address is made to say what is shown. Any other is left as it came. */
async function draw({ isAction }) {
  const { hash } = location;
  const state = settled(currentState());
  drawControls(state);
  const texts = state.search ? await searchable() : [];
  if (hash !== location.hash) return;
  const shown = matching(trials, state, (trial) => texts[trial.index]);
  selection = selected(shown, state);
  if (isAction) {
    const filters = Object.fromEntries(FILTERS.map((name) => [name, state[name]]));
    setAddress({ ...filters, ...namesOf(selection) }, { replace: true });
  }
  drawNotice(currentState(), settled(currentState()), selection);
  drawMatrix(shown, selection);
  await drawDetail(selection, state, texts[selection?.index]);
}

function go(changes, options) {
  if (!options?.replace) keepPlace();
  setAddress(changes, options);
  drawing = draw({ isAction: true });
}

function reveal(id) {
  byId(id).scrollIntoView();
  if (id === "trials" && selection) focusMatrix();
  else byId(id).focus({ preventScroll: true });
}

/** On a narrow screen the trial lies below the matrix, and what a search found may lie far into it. */
function revealTrial() {
  reveal("trials");
  byId("detail").scrollIntoView({ block: "nearest" });
  const mark = byId("detail").querySelector("mark");
  if (mark && byId("notice").hidden && !isOnScreen(mark)) mark.scrollIntoView({ block: "center" });
  if (!selection || !isOnScreen(currentDot())) byId("detail").focus({ preventScroll: true });
}

/** Brings on screen what an address asks for: a trial, or else the trials that its filters let through. */
function revealAsked(asked) {
  if (asked.task || asked.search || asked.view || !byId("notice").hidden) revealTrial();
  else if (FILTERS.some((name) => asked[name])) reveal("trials");
}

function drawArrival() {
  drawing = draw({ isAction: false });
  arrive(drawing, () => revealAsked(currentState()));
}

const actions = {
  change: (changes, options) => go({ ...namesOf(selection), ...changes }, options),
  select: (trial, options) => go(namesOf(trial), options),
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
async function follow(event) {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const asked = stateOf(link.hash);
  go({ ...asked, versus: currentState().versus });
  await drawing;
  revealAsked(asked);
}

listenToControls(actions);
listenToMatrix(actions);
listenToTabs(actions);
listenToPlace();
listenForTips();
document.addEventListener("click", follow);
for (const button of document.querySelectorAll("[data-reveal]")) {
  button.addEventListener("click", () => reveal(button.dataset.reveal));
}
addEventListener("popstate", drawArrival);
addEventListener("pageshow", (event) => event.persisted && drawArrival());
drawArrival();
