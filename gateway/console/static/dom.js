// Builds and updates the page. Data enters it only as text nodes and attribute values, never as markup.

const SVG_TAGS = new Set(["svg", "rect", "path", "g"]);

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("td.number", {title}, ...children)`. The attributes are optional; empty children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, value);
  }
  element.classList.add(...classes.filter(Boolean));
  element.append(...present(rest));
  return element;
}

/** Changes only what differs, so that a selection, the focus and a scroll position survive each poll. */
export function show(parent, ...children) {
  patch(parent, [...h("div", children).childNodes]);
}

function patch(parent, wanted) {
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.nodeName !== next.nodeName || !old.attributes) old.replaceWith(next);
    else {
      for (const { name } of [...old.attributes]) if (!next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) old.setAttribute(name, value);
      patch(old, [...next.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}
