// How a trial ended: what the checks found beside what the agent said, and its labels.

import { element } from "./dom.js";
import { explained, passage } from "./pieces.js";

export function finding(trial) {
  const title = { PASS: "It passed", FAIL: "Why it failed", TIMEOUT: "It ran out of time" }[trial.result];
  return element(
    `div.finding.${trial.result}`,
    element("h4.caption", title ?? "Why it was not graded"),
    trial.reason ? passage("reason", trial.reason) : element("p", trial.meaning),
  );
}

function claim(trial) {
  return (
    trial.claim &&
    element("div.claim", element("h4.caption", "The agent said"), passage("prose", trial.claim))
  );
}

export function labels(trial) {
  const item = ({ name, meaning, evidence }) =>
    element(
      "li",
      explained(element("span.tag.label.searched", name), meaning),
      element("code.searched.muted", evidence),
    );
  return trial.labels.length > 0 && element("ul.labels", trial.labels.map(item));
}

export function outcome(trial) {
  return element("div.outcome", element("div.versus", finding(trial), claim(trial)), labels(trial));
}

export function facts(trial) {
  const flags = trial.flags.map(({ name, meaning }) => explained(element("span.term", name), meaning));
  return element(
    "p.figures-line.muted.small",
    trial.facts.map((fact) => element("span", fact)),
    flags,
  );
}
