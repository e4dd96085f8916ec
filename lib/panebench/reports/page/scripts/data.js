// What page_data.py puts in the page. Stories and replays are unpacked when first wanted.

import { byId } from "./dom.js";

const overview = JSON.parse(byId("data").textContent);

export const trials = overview.trials.map((trial, index) => ({
  ...trial,
  index,
  side: overview.sides[trial.side],
}));

function unpacked(id, format) {
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let place = 0; place < binary.length; place++) bytes[place] = binary.charCodeAt(place);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream(format)));
}

export const recordingOf = (trial) => unpacked(`replay-${trial.replay}`, "gzip").text();

const storiesByTask = [];

/** A story from story.py, with `beside`: the trials to compare it with, and where they part. */
export async function storyOf(trial) {
  storiesByTask[trial.stories] ??= unpacked(`stories-${trial.stories}`, "deflate").json();
  return (await storiesByTask[trial.stories])[trial.name];
}

/** The trial to set beside this one, if any. One of A's has several, and takes that of the side `versus`. */
export function counterpartOf(trial, story, versus) {
  const named = (name) => trials.find((other) => other.stories === trial.stories && other.name === name);
  const choices = story.beside.map(({ trial: name, divergence }) => ({ trial: named(name), divergence }));
  return choices.find((choice) => choice.trial.side.letter === versus) ?? choices[0];
}
