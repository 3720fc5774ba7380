// Builds elements. Strings only ever become text nodes and attribute values, so a job's names cannot become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) setAttribute(element, name, value);
  }
  element.append(...present(children));
  return element;
}

function setAttribute(element, name, value) {
  // The content security policy forbids the attribute, but not the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `html("td.number.muted", {title}, ...children)`. Children may nest; null, false and "" are left out. */
export function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return fill(document.createElement(tag), { ...attributes, class: names || undefined }, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Gives an element these children by changing only what differs, which keeps focus, scrolling and selected text. */
export function show(id, ...children) {
  patchChildren(document.getElementById(id), fill(document.createDocumentFragment(), {}, children));
}

/** A child with a `data-key` stays the same element wherever it moves. The others are matched in their order. */
function patchChildren(old, wanted) {
  const keyOf = (node) => node.dataset?.key ?? node.nodeName;
  const olds = Map.groupBy([...old.childNodes], keyOf);
  const pairs = [...wanted.childNodes].map((node) => [olds.get(keyOf(node))?.shift(), node]);
  [...olds.values()].flat().forEach((node) => node.remove());
  let place = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) patch(kept, node);
    if (kept && kept === place) place = place.nextSibling;
    else old.insertBefore(kept ?? node, place);
  }
}

function patch(old, wanted) {
  if (old.isEqualNode(wanted)) return;
  if (old.nodeType === Node.TEXT_NODE) return void (old.data = wanted.data);
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  patchChildren(old, wanted);
}

/** An element that is moved loses the focus, and gets it back. If it is gone, its section takes over. */
export function keepingFocus(draw) {
  const focused = document.activeElement;
  const section = focused.closest("section");
  draw();
  if (document.activeElement !== focused) (focused.isConnected ? focused : section)?.focus({ preventScroll: true });
}

/** Takes the eye and the keyboard to an element. */
export function reveal(id) {
  const element = document.getElementById(id);
  element.scrollIntoView({ block: element.nodeName === "SECTION" ? "start" : "nearest" });
  element.focus({ preventScroll: true });
}

/** The attribute that makes a click apply these changes to what the user has chosen. */
export const choosing = (changes) => ({ "data-choose": JSON.stringify(changes) });

/** The attributes that make a click list these tasks, and no filter that was set before hide them. */
export const listing = (changes) => ({
  ...choosing({ regions: null, vertex: null, subtask: null, search: "", ...changes }),
  "data-reveal": "task-list",
});

export const badge = (state) => html("span.badge", { class: state }, state.replace("_", " "));

export const title = (name, note) =>
  html("div.title", {}, html("h2", {}, name), note && html("span.muted", {}, note));

export function table(headings, rows) {
  const heading = (it) => (it instanceof Node ? it : html("th", {}, it));
  const head = html("thead", {}, html("tr", {}, headings.map(heading)));
  return html("div.scroll", {}, html("table", {}, head, html("tbody", {}, rows)));
}

/** A bar of the shares of time that a task is busy and backpressured. */
export function loadBar({ busy, backpressure }) {
  const part = (name, share) => html("i", { class: name, style: `width: ${Math.round(share * 100) || 0}%` });
  return html("span.load", {}, part("held", backpressure), part("busy", busy));
}
