// What a word means, for any element with `data-tip` that is pointed at, touched or focused.

import { byId } from "./dom.js";

const TIP_GAP = 8;

function showTip(owner) {
  const tip = byId("tip");
  document.querySelector("[aria-describedby=tip]")?.removeAttribute("aria-describedby");
  tip.hidden = !owner;
  if (!owner) return;
  owner.setAttribute("aria-describedby", "tip");
  tip.textContent = owner.dataset.tip;
  const box = owner.getBoundingClientRect();
  const above = box.top - tip.offsetHeight - TIP_GAP;
  const rightmost = document.documentElement.clientWidth - tip.offsetWidth - TIP_GAP;
  tip.style.top = `${above < 0 ? box.bottom + TIP_GAP : above}px`;
  tip.style.left = `${Math.max(TIP_GAP, Math.min(box.left, rightmost))}px`;
}

export function listenForTips() {
  for (const name of ["pointermove", "pointerdown", "focusin"]) {
    document.addEventListener(name, (event) => showTip(event.target.closest("[data-tip]")));
  }
  const follow = () => showTip(document.querySelector("[aria-describedby=tip]:is(:hover, :focus-visible)"));
  document.addEventListener("scroll", follow, { capture: true, passive: true });
  document.addEventListener("keydown", (event) => event.key === "Escape" && showTip(null));
}
