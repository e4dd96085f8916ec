// The page's one state. It lives in the address, so a link, a reload and Back all give the same page.

export const FILTERS = ["search", "side", "result", "change", "category", "tier", "label", "cause"];
const FIELDS = ["task", "trial", "view", "versus", ...FILTERS];

export function stateOf(hash) {
  const given = new URLSearchParams(hash.slice(1));
  return Object.fromEntries(FIELDS.map((name) => [name, given.get(name) ?? ""]));
}

export function hashOf(state) {
  return `#${new URLSearchParams(FIELDS.filter((name) => state[name]).map((name) => [name, state[name]]))}`;
}

export const currentState = () => stateOf(location.hash);

/** With `replace`, Back skips the state that this one follows: a half-typed word, or a key held down. */
export function setAddress(changes, { replace = false } = {}) {
  const hash = hashOf({ ...currentState(), ...changes });
  if (hash === (location.hash || "#")) return;
  history[replace ? "replaceState" : "pushState"](history.state, "", hash);
}
