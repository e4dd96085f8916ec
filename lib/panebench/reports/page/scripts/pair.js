// A beside B: what two trials of one task share, the point where they part, and how each went on.

import { element } from "./dom.js";
import { filesView } from "./files.js";
import { facts, finding, labels } from "./outcome.js";
import { counted, fold, note, resultBadge, sideName } from "./pieces.js";
import { checkBeat, conversation, screenBeats, timeline } from "./story.js";

const MOST_SHARED_CALLS = 2; // more are folded away, so that the divergence is in sight

const isTalk = ({ move }) => !move || move.aside === null;
const toldBack = (move) => JSON.stringify([move.actions.map(({ output }) => output), move.feedback]);

/** Gives the entries that both conversations have, and the rest of each. `calls` are where they part. */
function split(stories, calls) {
  const talks = stories.map((story) => conversation(story));
  const earlier = talks.map((talk, side) => {
    const cut = talk.findIndex(({ move }) => calls[side] !== null && move?.call >= calls[side]);
    return talk.slice(0, cut < 0 ? talk.length : cut).filter(isTalk);
  });
  // What made the first unlike request differ, a prompt or what the model was told, belongs to each side.
  const [a, b] = earlier.map((entries) => entries.at(-1));
  const isToldApart = a?.move && b?.move && toldBack(a.move) !== toldBack(b.move);
  const isOwn = (entry) => (entry?.move ? isToldApart : a?.prompt !== b?.prompt);
  const shared = earlier.map((entries) => (isOwn(entries.at(-1)) ? entries.slice(0, -1) : entries));
  return {
    shared: shared[0],
    rests: talks.map((talk, side) => talk.slice(talk.indexOf(shared[side].at(-1)) + 1)),
  };
}

function sharedPart(entries) {
  const drawn = (some) => timeline(some.map((entry) => entry.draw()));
  const calls = entries.filter(({ move }) => move).length;
  if (calls <= MOST_SHARED_CALLS) return drawn(entries);
  const title = `${counted(calls - 1, "earlier call")}, the same on both sides`;
  const last = entries.findLastIndex(({ move }) => move);
  return [
    drawn(entries.slice(0, 1)),
    element("div.earlier", fold(title, drawn(entries.slice(1, last)))),
    drawn(entries.slice(last)),
  ];
}

function divergenceLine(pair, divergence, isKnown) {
  if (divergence) {
    const [a, b] = divergence.calls;
    const call = a === b || a === null || b === null ? `call ${a ?? b}` : `calls ${a} and ${b}`;
    return element("p.divergence", element("b", `They first differ at ${call}:`), ` ${divergence.difference}`);
  }
  const isOneAttempt = pair[0].id && pair[0].id === pair[1].id;
  const sameness = isOneAttempt
    ? "Both are the same attempt."
    : "They do not differ: each reply and each output is the same.";
  return element(
    "p.divergence.absent",
    isKnown ? sameness : "Where they differ is not known: the model's calls are missing.",
  );
}

function half(trial, summary, ...content) {
  const who = element("div", sideName(trial.side), element("small.muted", trial.name), resultBadge(trial));
  const heading = element("header", who, summary && element("p.clipped.muted.small", summary));
  return element(`div.half.c${trial.side.colour}`, heading, content);
}

/** What one side did after they began to differ, and how that ended. */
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
export function pairView(pair, stories, divergence) {
  const isKnown = stories.every((story) => story.steps.some((step) => step.moves.length));
  const { shared, rests } = split(stories, divergence?.calls ?? (isKnown ? [null, null] : [0, 0]));
  const halves = (draw) => element("div.halves", pair.map(draw));
  return element(
    "div.pair",
    shared.length > 0 && element("div.shared", element("h4.divider", "On both sides"), sharedPart(shared)),
    divergenceLine(pair, divergence, isKnown),
    halves((trial, side) => onward(trial, stories[side], rests[side], Boolean(divergence))),
    stories.some(({ files }) => files) && [
      element("h4.divider", "Files changed"),
      halves((trial, side) => half(trial, "", filesView(stories[side]))),
    ],
  );
}
