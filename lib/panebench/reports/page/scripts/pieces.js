// Small parts that the views of a trial share.

import { element, withAttributes } from "./dom.js";

const FOLD = { lines: 14, characters: 1400 };

export const counted = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const note = (text) => text && element("p.note", text);

export const explained = (node, meaning) => withAttributes(node, { "data-tip": meaning, tabindex: 0 });

const sideBadge = (side) => element(`span.badge.c${side.colour}`, side.letter);

export function resultBadge({ result, meaning }) {
  return withAttributes(element(`span.badge.result.${result}`, result), { "data-tip": meaning });
}

export function sideName(side) {
  const name = withAttributes(element("b.clipped", side.name), { "data-tip": side.description });
  return element("div.who", sideBadge(side), name);
}

/** Text of an agent's or a user's. Of a long one only the start shows, until it is asked for. */
export function passage(kind, text) {
  const made = element(`div.passage.${kind}`, element("pre.searched", text));
  const lines = text.split("\n").length;
  if (lines <= FOLD.lines && text.length <= FOLD.characters) return made;
  const button = element("button.unfold", lines > FOLD.lines ? `Show all ${lines} lines` : "Show all");
  button.addEventListener("click", () => made.classList.remove("folded"));
  made.classList.add("folded");
  made.append(button);
  return made;
}

export const fold = (title, ...content) => element("details", element("summary", title), content);
