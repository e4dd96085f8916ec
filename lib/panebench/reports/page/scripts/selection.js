// Which trials a state lets through, and which of them it selects. Nothing here touches the document.

/** Case and the kind of white space do not count, since a screen wraps and pads what it shows. */
export const normalized = (text) => text.toLowerCase().replace(/\s{2,}|[^\S ]/g, " "); // \s+, but faster

export const phraseOf = (state) => normalized(state.search).trim();

export function matching(trials, state, textsOf) {
  const phrase = phraseOf(state);
  const equal = ["result", "category", "tier", "cause"].filter((name) => state[name]);
  return trials.filter(
    (trial) =>
      equal.every((name) => trial[name] === state[name]) &&
      (!state.side || trial.side.letter === state.side) &&
      (!state.change || trial.changes.includes(state.change)) &&
      (!state.label || trial.labels.some((label) => label.name === state.label)) &&
      (!phrase || Object.values(textsOf(trial)).some((text) => text.includes(phrase))),
  );
}

/** The trial that the state names. If that is not shown, the one that says the most about the verdict. */
export function selected(shown, state) {
  const named = shown.find((trial) => trial.task === state.task && trial.name === state.trial);
  if (named) return named;
  const phrase = phraseOf(state);
  const order = (trial) => [
    trial.task !== state.task,
    trial.task.toLowerCase() !== phrase,
    !trial.task.toLowerCase().includes(phrase),
    trial.interest,
    trial.side.letter !== state.versus,
    !trial.isEvidence,
  ];
  const difference = (one, other) => one.map((value, place) => value - other[place]).find(Boolean) ?? 0;
  return shown.reduce((best, trial) => (difference(order(trial), order(best)) < 0 ? trial : best), shown[0]);
}
