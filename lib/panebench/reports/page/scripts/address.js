// The page's one state. It lives in the address, so a link, a reload and Back all give the same page.

export const FILTERS = ["search", "side", "result", "change", "category", "tier", "label"];
const FIELDS = ["task", "trial", "view", "versus", ...FILTERS];

export function stateOf(hash) {
  const given = new URLSearchParams(hash.slice(1));
  return Object.fromEntries(FIELDS.map((name) => [name, given.get(name) ?? ""]));
}

export const currentState = () => stateOf(location.hash);

/** With `replace`, Back skips the state that this one follows: a half-typed word, or a key held down. */
export function go(changes, { replace = false } = {}) {
  const state = { ...currentState(), ...changes };
  const given = FIELDS.filter((name) => state[name]).map((name) => [name, state[name]]);
  const hash = `#${new URLSearchParams(given)}`;
  if (hash === (location.hash || "#")) return;
  history[replace ? "replaceState" : "pushState"](null, "", hash);
  dispatchEvent(new Event("popstate"));
}

export function onState(draw) {
  addEventListener("popstate", draw);
  addEventListener("pageshow", (event) => event.persisted && draw());
}
