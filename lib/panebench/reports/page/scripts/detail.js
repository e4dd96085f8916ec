// The selected trial: its heading, the tabs of its views, and the panel that holds one of them.

import { counterpartOf, storyOf } from "./data.js";
import { byId, element, scrollWithin, withAttributes } from "./dom.js";
import { filesView } from "./files.js";
import { pairView } from "./pair.js";
import { resultBadge, sideName } from "./pieces.js";
import { replayView } from "./replay.js";
import { markPhrase } from "./search.js";
import { phraseOf } from "./selection.js";
import { storyView } from "./story.js";

let latestRequest;
let mounted = {};

/** By name, each with its tab's title. `make` gives a `node`, and may give `start` and `stop`. */
async function viewsOf(trial, state) {
  const story = await storyOf(trial);
  const other = counterpartOf(trial, story, state.versus);
  return {
    story: { title: "Story", make: () => ({ node: storyView(trial, story) }) },
    ...(other && { pair: beside(trial, other) }),
    replay: { title: "Recording", make: () => replayView(trial) },
    files: { title: "Files", count: story.files?.length, make: () => ({ node: filesView(story) }) },
  };
}

function beside(trial, other) {
  const pair = [trial, other.trial].sort((a, b) => a.index - b.index);
  return {
    title: pair.map(({ side }) => side.letter).join(" beside "),
    make: async () => ({ node: pairView(pair, await Promise.all(pair.map(storyOf)), other.divergence) }),
  };
}

/** `texts` are the trial's searched texts. Unless the state names a view, the first with the phrase opens. */
export async function drawDetail(trial, state, texts) {
  const request = Symbol();
  latestRequest = request;
  const views = trial ? await viewsOf(trial, state) : {};
  const phrase = phraseOf(state);
  const found = Object.keys(views).filter((view) => phrase && texts[view]?.includes(phrase));
  const name = Object.hasOwn(views, state.view) ? state.view : (found[0] ?? "story");
  const key = JSON.stringify([trial?.index, views[name]?.title, name !== "replay" && state.search]);
  if (key === mounted.key) return; // a filter that keeps the trial must not rewind its replay
  const view = await views[name]?.make();
  if (request !== latestRequest) return;
  mounted.stop?.();
  mounted = { key, ...view };
  byId("trial").hidden = !trial;
  byId("nothing").hidden = Boolean(trial);
  if (!trial) return;
  drawHeading(trial);
  markPhrase(byId("heading"), state.search);
  drawTabs(views, name, found);
  drawPanel(view, state.search);
}

function drawHeading(trial) {
  byId("heading").replaceChildren(
    element(
      "div",
      withAttributes(element("h3.clipped.searched", trial.task), { title: trial.task }),
      resultBadge(trial),
    ),
    element(
      "div",
      sideName(trial.side),
      element("span.muted.trial-name", `trial ${trial.name}`),
      trial.id && element("code.muted.clipped.show", "panebench show ", element("span.searched", trial.id)),
    ),
  );
}

function drawTabs(views, current, found) {
  const hadFocus = byId("views").contains(document.activeElement);
  const tab = ([name, { title, count }]) =>
    withAttributes(
      element("button", title, count !== undefined && [" ", element("span.count", String(count))]),
      {
        role: "tab",
        value: name,
        tabindex: name === current ? 0 : -1,
        "aria-selected": name === current,
        ...(found.includes(name) && { class: "found", "aria-description": "It has the searched phrase." }),
      },
    );
  byId("views").replaceChildren(...Object.entries(views).map(tab));
  if (hadFocus) byId("views").querySelector("[aria-selected=true]").focus({ preventScroll: true });
}

function drawPanel(view, search) {
  const panel = byId("panel");
  panel.replaceChildren(view.node);
  panel.scrollTop = 0;
  view.start?.();
  const landmark = markPhrase(panel, search) ?? panel.querySelector(".divergence");
  if (landmark) scrollWithin(panel, landmark, panel.clientHeight / 3);
}

export function listenToTabs({ change }) {
  byId("views").addEventListener("click", ({ target }) => {
    const tab = target.closest("[role=tab]");
    if (tab) change({ view: tab.value });
  });
  byId("views").addEventListener("keydown", ({ key, target, altKey, metaKey }) => {
    const tab = { ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling }[key];
    if (tab && !altKey && !metaKey) change({ view: tab.value });
  });
}
