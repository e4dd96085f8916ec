// What a search looks through, and the marks on what it found.

import { storyOf, trials } from "./data.js";
import { element } from "./dom.js";
import { normalized } from "./selection.js";

const APART = "\0"; // between two texts, so that no phrase is found across them. No record's text has it.
const MOST_MARKS = 500;

let searchedTexts;

/** Resolves to each trial's texts, by its index. Each is named for the part of the page that shows it. */
export function searchable() {
  searchedTexts ??= Promise.all(trials.map(async (trial) => textsOfTrial(trial, await storyOf(trial))));
  return searchedTexts;
}

/** A check's own source is left out: it would match each trial of its task, whatever the agent ran. */
function textsOfTrial(trial, story) {
  const joined = (...parts) => normalized(parts.flat(Infinity).join(APART));
  const ofAction = (action) => [action.tool, action.command, action.arguments, action.output];
  const ofMove = (move) => [
    move.reasoning,
    move.text,
    move.actions.map(ofAction),
    move.feedback,
    move.fault,
  ];
  const ofHunk = ({ lines }) => lines.map(([, text]) => text).join("\n");
  return {
    heading: joined(trial.task, trial.id),
    story: joined(
      [trial.claim, trial.reason, trial.labels.map(({ name, evidence }) => [name, evidence])],
      story.steps.map((step) => [step.prompt, step.moves.map(ofMove), step.checks.map(({ found }) => found)]),
      [story.appeared, story.last_screen],
    ),
    files: joined(story.files?.map(({ path, hunks }) => [path, hunks.map(ofHunk)])),
  };
}

/** Marks the phrase in `part`, and opens the folds that hide it. Gives the first mark. */
export function markPhrase(part, search) {
  const words = search
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!words.length) return undefined;
  const nodes = [...part.querySelectorAll(".searched")];
  // Each line of a diff is a node, and a phrase may run over several.
  const whole = nodes.map((node) => node.textContent + (node.matches(".line *") ? "\n" : APART)).join("");
  const matches = [...whole.matchAll(new RegExp(words.join("\\s+"), "gi"))].slice(0, MOST_MARKS);
  let start = 0;
  for (const node of nodes) {
    const { length } = node.textContent;
    const within = (place) => Math.min(Math.max(place - start, 0), length);
    const spans = matches.map((match) => [within(match.index), within(match.index + match[0].length)]);
    markSpans(node, spans.filter(([from, to]) => from < to), part);
    start += length + 1;
  }
  return part.querySelector("mark");
}

/** Marks these ranges of the node's text, and opens each fold between it and `part`. */
function markSpans(node, spans, part) {
  if (!spans.length) return;
  const cuts = [0, ...spans.flat()];
  const pieces = cuts.map((cut, place) => node.textContent.slice(cut, cuts[place + 1]));
  node.replaceChildren(...pieces.map((piece, place) => (place % 2 ? element("mark", piece) : piece)));
  for (let outer = node; outer !== part; outer = outer.parentElement) {
    if (outer.matches("details")) outer.open = true;
    outer.classList.remove("folded");
  }
}
