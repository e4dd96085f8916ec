// The filters, and the choice between verdicts. They show the state and ask for changes, and keep nothing.

import { FILTERS } from "./address.js";
import { byId } from "./dom.js";

export function drawControls(state) {
  for (const name of FILTERS) {
    if (byId(name).value !== state[name]) byId(name).value = state[name];
    byId(name).classList.toggle("set", Boolean(state[name]));
  }
  byId("clear").disabled = !FILTERS.some((name) => state[name]);
  for (const verdict of document.querySelectorAll("[data-versus]")) {
    verdict.hidden = verdict.dataset.versus !== state.versus;
  }
  for (const button of document.querySelectorAll(".contests button")) {
    button.ariaPressed = button.value === state.versus;
  }
}

/** An address may come from another report. What no control of this one can show is dropped. */
export function settled(state) {
  const offers = (name) =>
    name === "search" || [...byId(name).options].some(({ value }) => value === state[name]);
  const contenders = [...document.querySelectorAll("[data-versus]")].map((verdict) => verdict.dataset.versus);
  return {
    ...state,
    ...Object.fromEntries(FILTERS.filter((name) => !offers(name)).map((name) => [name, ""])),
    versus: contenders.includes(state.versus) ? state.versus : contenders[0],
  };
}

export function listenToControls({ change, toMatrix }) {
  let isTyping = false;
  byId("search").addEventListener("input", ({ target }) => {
    change({ search: target.value, task: "", trial: "", view: "" }, { replace: isTyping });
    isTyping = true;
  });
  byId("search").addEventListener("blur", () => (isTyping = false));
  byId("search").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    toMatrix();
  });
  for (const select of byId("filters").querySelectorAll("select")) {
    select.addEventListener("change", () => change({ [select.id]: select.value }));
  }
  byId("clear").addEventListener("click", () => {
    change(Object.fromEntries(FILTERS.map((name) => [name, ""])));
    toMatrix();
  });
  for (const button of document.querySelectorAll(".contests button")) {
    button.addEventListener("click", () => change({ versus: button.value, task: "", trial: "" }));
  }
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  });
}
