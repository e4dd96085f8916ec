// What a search looks through, and the marks on what it found.

import { storyOf, trials } from "./data.js";
import { element } from "./dom.js";
import { normalized } from "./selection.js";

let searchedTexts;

/** Resolves to each trial's text, by its index. */
export function searchable() {
  searchedTexts ??= Promise.all(trials.map(async (trial) => textOfTrial(trial, await storyOf(trial))));
  return searchedTexts;
}

/** A check's own source is left out: it would match each trial of its task, whatever the agent ran. */
function textOfTrial(trial, story) {
  const ofAction = (action) => [action.tool, action.command, action.arguments, action.output];
  const ofMove = (move) => [
    move.reasoning,
    move.text,
    move.actions.map(ofAction),
    move.feedback,
    move.fault,
  ];
  const parts = [
    [
      trial.task,
      trial.id,
      trial.claim,
      trial.reason,
      trial.labels.map(({ name, evidence }) => [name, evidence]),
    ],
    story.steps.map((step) => [step.prompt, step.moves.map(ofMove), step.checks.map(({ found }) => found)]),
    story.files?.map(({ path, hunks }) => [path, hunks.map(({ lines }) => lines.map(([, text]) => text))]),
    [story.appeared, story.last_screen],
  ];
  return normalized(parts.flat(Infinity).join("\n"));
}

const MOST_MARKS = 500;

/** Marks the phrase in `part`, and opens the folds that hide it. Gives the first mark. */
export function markPhrase(part, search) {
  const words = search
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!words.length) return undefined;
  const phrase = new RegExp(`(${words.join("\\s+")})`, "i");
  const marks = [];
  for (const text of part.querySelectorAll(".searched")) {
    const pieces = text.textContent.split(phrase);
    if (pieces.length === 1 || marks.length > MOST_MARKS) continue;
    text.replaceChildren(...pieces.map((piece, place) => (place % 2 ? element("mark", piece) : piece)));
    marks.push(...text.children);
    for (let outer = text; outer !== part; outer = outer.parentElement) {
      if (outer.matches("details")) outer.open = true;
      outer.classList.remove("folded");
    }
  }
  return marks[0];
}
