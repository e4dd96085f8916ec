// The reader's place on the page: how far it is scrolled, and what has the keyboard's focus.

import { byId } from "./dom.js";

const REST = 200; // milliseconds without scrolling. Browsers refuse a flood of writes to the history.

let isMoving = true; // to an entry of the history whose trial is not drawn yet

/** Notes the place in the current entry of the history, for a reload and for Back. */
export function keepPlace() {
  if (isMoving) return;
  history.replaceState({ page: scrollY, panel: byId("panel").scrollTop }, "");
}

/**
 * Once `drawing` is done, returns to the place that the current entry of the history has.
 * An entry without one is an address that was typed, pasted or followed, and `reveal` is called for it.
 */
export async function arrive(drawing, reveal) {
  const { state: place } = history;
  const { href } = location;
  isMoving = true;
  await drawing;
  isMoving = false;
  if (place && href === location.href) {
    scrollTo(0, place.page);
    byId("panel").scrollTop = place.panel;
  } else if (href === location.href) reveal();
}

export function listenToPlace() {
  // The browser would restore the place before the trial is drawn, when something else stands there.
  history.scrollRestoration = "manual";
  let timer;
  const keepAtRest = () => {
    clearTimeout(timer);
    timer = setTimeout(keepPlace, REST);
  };
  document.addEventListener("scroll", keepAtRest, { capture: true, passive: true });
  addEventListener("beforeunload", keepPlace);
  dropFocusOffScreen(byId("trials"));
}

/** A control in `part` loses the focus when it leaves the screen, so that no key acts on it unseen. */
function dropFocusOffScreen(part) {
  const watcher = new IntersectionObserver((entries) => {
    const { target, isIntersecting } = entries.at(-1);
    if (!isIntersecting) target.blur();
  });
  part.addEventListener("focusin", ({ target }) => {
    watcher.disconnect();
    watcher.observe(target);
  });
}
