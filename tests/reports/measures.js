// What a reader's eye and finger meet, for test_html.py. Each takes an element.
const measures = {
  /** The size of its letters on the screen, in pixels. */
  letterSize(node) {
    return (
      (parseFloat(getComputedStyle(node).fontSize) * node.getBoundingClientRect().width) / node.offsetWidth
    );
  },

  /** WCAG's ratio between its text and what lies behind it. */
  contrast(node) {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const paint = (colour) => {
      pen.fillStyle = colour;
      pen.fillRect(0, 0, 1, 1);
      const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
      const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map((byte) => linear(byte / 255));
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const behind = (inner) => [
      ...(inner.parentElement ? behind(inner.parentElement) : []),
      getComputedStyle(inner),
    ];
    const ground = behind(node)
      .map((style) => paint(style.backgroundColor))
      .at(-1);
    pen.globalAlpha = getComputedStyle(node).opacity;
    const text = paint(getComputedStyle(node).webkitTextFillColor);
    return Math.max(text, ground) / Math.min(text, ground);
  },
};
