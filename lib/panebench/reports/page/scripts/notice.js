// What an address asked for and the page cannot show.

import { FILTERS, hashOf } from "./address.js";
import { trials } from "./data.js";
import { byId, element, withAttributes } from "./dom.js";

function unknownFilters(asked, state) {
  return FILTERS.filter((name) => asked[name] !== state[name]).map((name) =>
    element("p", `This report has no ${name} ${asked[name]}, so that filter is off.`),
  );
}

function missingTrial({ task, trial: name, view, versus }, shownTrial) {
  const isNamed = (trial) => trial?.task === task && (!name || trial.name === name);
  if (!task || isNamed(shownTrial)) return undefined;
  const what = name ? `trial ${name} of ${task}` : `task ${task}`;
  const instead = shownTrial ? " Another is shown." : "";
  if (!trials.some(isNamed)) return element("p", `This report has no ${what}.${instead}`);
  const href = hashOf({ task, trial: name, view, versus });
  const link = withAttributes(element("a", "Show the hidden trial"), { href });
  return element("p", `The filters hide ${what}.${instead} `, link);
}

/** `asked` is the address as it stands, and `state` what of it this report can show. */
export function drawNotice(asked, state, shownTrial) {
  const lines = [...unknownFilters(asked, state), missingTrial(state, shownTrial)].filter(Boolean);
  byId("notice").replaceChildren(...lines);
  byId("notice").hidden = !lines.length;
}
