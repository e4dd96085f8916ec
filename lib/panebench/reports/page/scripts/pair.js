// A beside B: what two trials of one task share, the point where they part, and how each went on.

import { element } from "./dom.js";
import { filesView } from "./files.js";
import { facts, finding, labels } from "./outcome.js";
import { counted, fold, note, resultBadge, sideName } from "./pieces.js";
import { checkBeat, conversation, screenBeats, timeline } from "./story.js";

const MOST_SHARED_CALLS = 2; // more are folded away, so that the parting is in sight

/** Gives the entries that both conversations have, and the rest of each. `calls` are where they part. */
function split(stories, calls) {
  const talks = stories.map((story) => conversation(story));
  const cuts = talks.map((talk, side) => {
    const found = talk.findIndex(({ move }) => calls[side] !== null && move?.call >= calls[side]);
    return found < 0 ? talk.length : found;
  });
  const lastPrompts = talks.map((talk, side) => talk[cuts[side] - 1]?.prompt);
  const ends = cuts.map((cut, side) => cut - (lastPrompts[side] !== undefined && lastPrompts[0] !== lastPrompts[1]));
  return {
    shared: talks[0].slice(0, ends[0]).filter(({ move }) => !move || move.aside === null),
    rests: talks.map((talk, side) => talk.slice(ends[side])),
  };
}

function sharedPart(entries) {
  const drawn = (some) => timeline(some.map((entry) => entry.draw()));
  const calls = entries.filter(({ move }) => move).length;
  if (calls <= MOST_SHARED_CALLS) return drawn(entries);
  const title = `${counted(calls - 1, "earlier call")}, the same on both sides`;
  const last = entries.findLastIndex(({ move }) => move);
  return [drawn(entries.slice(0, 1)), element("div.earlier", fold(title, drawn(entries.slice(1, last)))), drawn(entries.slice(last))];
}

function partingLine(pair, parting, isKnown) {
  if (parting) {
    const [a, b] = parting.calls;
    const call = a === b || a === null || b === null ? `call ${a ?? b}` : `calls ${a} and ${b}`;
    return element("p.parting", element("b", `They part at ${call}:`), ` ${parting.difference}`);
  }
  const isOneAttempt = pair[0].id && pair[0].id === pair[1].id;
  const sameness = isOneAttempt ? "Both are the same attempt." : "They never part: each reply and each output is the same.";
  return element("p.parting.absent", isKnown ? sameness : "Where they part is not known: the model's calls are missing.");
}

function half(trial, summary, ...content) {
  const who = element("div", sideName(trial.side), element("small.muted", trial.name), resultBadge(trial));
  const heading = element("header", who, summary && element("p.clipped.muted.small", summary));
  return element(`div.half.c${trial.side.colour}`, heading, content);
}

/** What one side did after they parted, and how that ended. */
function onward(trial, story, entries, hasParted) {
  const beats = [...entries.map((entry) => entry.draw()), ...screenBeats(story)].filter(Boolean);
  const checks = story.steps.flatMap((step) => step.checks.map(checkBeat));
  return half(
    trial,
    (trial.result !== "PASS" && trial.reason) || trial.meaning,
    story.gaps.map(note),
    hasParted && !beats.length && note("It had ended."),
    timeline(beats, checks),
    !["PASS", "FAIL"].includes(trial.result) && finding(trial),
    labels(trial),
    facts(trial),
  );
}

/** `pair` and `stories` have A's first. */
export function pairView(pair, stories, parting) {
  const isKnown = stories.every((story) => story.steps.some((step) => step.moves.length));
  const { shared, rests } = split(stories, parting?.calls ?? (isKnown ? [null, null] : [0, 0]));
  const halves = (draw) => element("div.halves", pair.map(draw));
  return element(
    "div.pair",
    shared.length > 0 && element("div.shared", element("h4.divider", "On both sides"), sharedPart(shared)),
    partingLine(pair, parting, isKnown),
    halves((trial, side) => onward(trial, stories[side], rests[side], Boolean(parting))),
    stories.some(({ files }) => files) && [
      element("h4.divider", "Files changed"),
      halves((trial, side) => half(trial, "", filesView(stories[side]))),
    ],
  );
}
