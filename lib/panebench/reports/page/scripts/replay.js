// A trial's terminal, played again.

import { recordingOf } from "./data.js";
import { element, withAttributes } from "./dom.js";
import { note } from "./pieces.js";

const PLAYER_OPTIONS = {
  poster: "npt:1000000", // the last frame
  idleTimeLimit: 2,
  controls: true,
  theme: "panebench",
  terminalFontFamily: "var(--mono)",
  terminalLineHeight: 1.25,
};

/** Resolves to a view whose player starts once it is in the document. */
export async function replayView(trial) {
  if (trial.replay === null) return { node: element("p.empty", trial.replayNote) };
  const data = await recordingOf(trial);
  const button = withAttributes(element("button.control", "Play"), { id: "play" });
  const { width } = JSON.parse(data.slice(0, data.indexOf("\n")));
  const holder = withAttributes(element("div"), { id: "player", style: `--columns:${width}` });
  const hint = element("p.note.narrow", "It scrolls sideways. The story wraps each command.");
  const heading = element("header", button, element("div", note(trial.replayNote), hint));
  let player;
  return {
    node: element("div.replay", heading, element("div.sideways", holder)),
    start() {
      player = AsciinemaPlayer.create({ data }, holder, PLAYER_OPTIONS);
      for (const [event, word] of Object.entries({ play: "Pause", pause: "Play", ended: "Play" })) {
        player.addEventListener(event, () => (button.textContent = word));
      }
      button.addEventListener("click", () =>
        button.textContent === "Play" ? player.play() : player.pause(),
      );
    },
    stop: () => player.dispose(),
  };
}
