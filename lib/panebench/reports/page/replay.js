"use strict";

// One player, made anew for each trial. A recording is unpacked only when it is shown.
class Replay {
  constructor(holder, button) {
    this.holder = holder;
    this.button = button;
    this.turn = 0;
    button.addEventListener("click", () => this.toggle());
  }

  show(number) {
    const turn = ++this.turn;
    this.player?.dispose();
    this.player = null;
    this.holder.replaceChildren();
    this.button.hidden = number === null;
    this.mark(false);
    this.ready = number === null ? null : this.mount(number, turn);
  }

  async mount(number, turn) {
    const data = await Replay.unpack(document.getElementById(`replay-${number}`).textContent);
    if (turn !== this.turn) return;
    this.player = AsciinemaPlayer.create({ data }, this.holder, {
      poster: "npt:1000000", // the last frame
      idleTimeLimit: 2,
      controls: true,
      terminalFontFamily: getComputedStyle(this.holder).getPropertyValue("--mono"),
    });
    for (const [name, playing] of [["play", true], ["pause", false], ["ended", false]]) {
      this.player.addEventListener(name, () => turn === this.turn && this.mark(playing));
    }
  }

  async toggle() {
    await this.ready;
    await (this.playing ? this.player?.pause() : this.player?.play());
  }

  mark(playing) {
    this.playing = playing;
    this.button.textContent = playing ? "Pause" : "Play";
  }

  static unpack(packed) {
    const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  }
}
