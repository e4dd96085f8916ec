// Text from a record reaches the page as text nodes alone. No module sets innerHTML.

export const byId = (id) => document.getElementById(id);

/** `element("p.note.small", "text", child)`. Lists of children are spread, and empty ones are left out. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.flat(Infinity).filter(Boolean));
  return made;
}

export function withAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

export function isOnScreen(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return top >= 0 && bottom <= innerHeight;
}

/** Scrolls `pane` just far enough to show `node`. Unlike scrollIntoView, it never moves the page. */
export function scrollWithin(pane, node, margin) {
  const outer = pane.getBoundingClientRect();
  const inner = node.getBoundingClientRect();
  const distance = (before, after) => Math.min(before, Math.max(after, 0));
  pane.scrollTop += distance(inner.top - outer.top - margin, inner.bottom - outer.bottom + margin);
  pane.scrollLeft += distance(inner.left - outer.left, inner.right - outer.right);
}
