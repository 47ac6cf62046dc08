// Charts that stretch to their box. Their labels are HTML, so that the text does not stretch with them.

import { h } from "./dom.js";
import { compact, percent, sum } from "./format.js";

const HEIGHT = 100;

function frame({ width, marks, tips, top, bottom, ends, label }) {
  const targets = tips.map((tip, x) => h("rect.target", { x, width: 1, height: HEIGHT, "data-tip": tip }));
  const box = { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  return h(
    "div.chart",
    h("div.scale", h("span", top), h("span", bottom)),
    h("svg", box, marks, targets),
    ends && h("div.ends", ends.map((end) => h("span", end))),
  );
}

/** `series` maps a class to its values, the lowest layer first. */
export function stackedBars(series, tips, label, { ends, scale = compact } = {}) {
  const layers = Object.entries(series);
  const top = Math.max(...tips.map((_, x) => sum(layers.map(([, values]) => values[x]))));
  const floors = tips.map(() => HEIGHT);
  const marks = layers.map(([kind, values]) => {
    const bars = values.map((value, x) => {
      const height = (HEIGHT * value) / (top || 1);
      floors[x] -= height;
      return value ? `M${x + 0.12} ${floors[x]}h0.76v${height}h-0.76z` : "";
    });
    return h(`path.${kind}`, { d: bars.join("") });
  });
  return frame({ width: tips.length, marks, tips, top: top ? scale(top) : "", bottom: "0", ends, label });
}

/** Shares from 0 to 1; null leaves a gap. The scale ends at 100%, and begins below the lowest of them. */
export function shareLine(shares, tips, label, { ends } = {}) {
  const lowest = Math.min(...shares.filter((value) => value !== null));
  const floor = [0.8, 0.5].find((step) => lowest >= step) ?? 0;
  const points = shares.map((value, x) => {
    if (value === null) return "";
    const point = `${x + 0.5} ${(HEIGHT * (1 - value)) / (1 - floor)}`;
    return (shares[x - 1] ?? null) === null ? `M${point}h0` : `L${point}`;
  });
  const marks = h("path.line", { d: points.join("") });
  return frame({ width: tips.length, marks, tips, top: "100%", bottom: percent(floor), ends, label });
}

export const meter = (value, top) =>
  h(
    "svg.meter",
    { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("rect", { width: (100 * value) / (top || 1), height: 1 }),
  );

/** Shows the `data-tip` of whatever is under the pointer. */
export function followPointer(tip) {
  document.addEventListener("pointerleave", () => (tip.hidden = true));
  document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
    tip.textContent = target.dataset?.tip ?? "";
    tip.hidden = !tip.textContent;
    const above = clientY - tip.offsetHeight - 12;
    tip.style.left = `${Math.max(4, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${above < 0 ? clientY + 16 : above}px`;
  });
}
