// A trial's story: each prompt, each call to the model with what came of it, and each check.

import { element } from "./dom.js";
import { facts, outcome } from "./outcome.js";
import { fold, note, passage } from "./pieces.js";

const beat = (kind, sign, ...content) =>
  element(`li.beat.${kind}`, element("span.sign", sign), element("div", content));

export const timeline = (...beats) => element("ol.timeline", beats);

function action({ tool, command, arguments: others, output }) {
  const argument = ([name, value]) =>
    element("div.argument", element("code.muted.searched", name), passage("value", value));
  const silence = output === null ? "The model was not told the outcome." : "No output.";
  return element(
    "div.action",
    element("div.call", command ? passage("command", command) : null, element("code.tool.searched", tool)),
    others.map(argument),
    output ? passage("output", output) : element("p.silence", silence),
  );
}

function moveBeat(move) {
  const content = [
    move.reasoning && fold("Reasoning", passage("prose", move.reasoning)),
    move.text && passage("prose", move.text),
    move.actions.map(action),
    move.fault && element("div.warning", passage("prose", move.fault)),
  ];
  const isEmpty = !content.flat().some(Boolean);
  return beat(
    "move",
    String(move.call),
    move.aside === null ? content : fold(`Outside the conversation: ${move.aside}`, content),
    isEmpty && element("p.silence", "An empty reply."),
    move.feedback &&
      element("div.action", element("p.silence", "The agent answered"), passage("output", move.feedback)),
    move.is_lent && element("p.silence.lent", "This is a shared reply, so the model was not asked."),
  );
}

function promptBeat(step, stepCount) {
  const title = stepCount > 1 ? `Prompt ${step.number} of ${stepCount}` : "Prompt";
  return beat(
    "prompt",
    "›",
    element("h4.caption", title),
    passage("prose", step.prompt || "The prompt is not known."),
  );
}

/** A check or, if it has a name, a rule. */
export function checkBeat({ name, check, holds, found }) {
  const [kind, sign, title] = {
    true: ["PASS", "✓", name ? `It kept the rule ${name}` : "This check held"],
    false: ["FAIL", "✕", name ? `It broke the rule ${name}` : "This check failed"],
    null: ["SKIP", "–", name ? `We cannot tell if it kept the rule ${name}` : "This check did not run"],
  }[holds];
  const [firstLine, ...rest] = check.split("\n");
  const source = element("code.clipped.muted", `${rest.length + 1} lines: ${firstLine}`);
  return beat(
    `check.${kind}`,
    sign,
    element("h4.caption", title),
    rest.length ? fold(source, element("pre.source", check)) : element("code.muted", check),
    found && passage("reason", found),
  );
}

/** The conversation in order. Each entry has a `prompt` or a `move`, and can draw itself. */
export function conversation(story, steps = story.steps) {
  return steps.flatMap((step) => [
    { prompt: step.prompt, draw: () => promptBeat(step, story.steps.length) },
    ...step.moves.map((move) => ({ move, draw: () => moveBeat(move) })),
  ]);
}

/** What was read off the pane, where the model's traffic does not tell it all. */
export function screenBeats(story) {
  const screen = (title, text) =>
    text && beat("screen", "▭", element("h4.caption", title), element("pre.searched.pane", text));
  return [
    screen("What appeared on the screen", story.appeared),
    screen("The last screen", story.last_screen),
  ];
}

export function storyView(trial, story) {
  const ofStep = (step) => [
    conversation(story, [step]).map((entry) => entry.draw()),
    step === story.steps.at(-1) && screenBeats(story),
    step.checks.map(checkBeat),
  ];
  return element(
    "div.story",
    facts(trial),
    outcome(trial),
    story.gaps.map(note),
    timeline(story.steps.map(ofStep), story.rules.map(checkBeat)),
  );
}
