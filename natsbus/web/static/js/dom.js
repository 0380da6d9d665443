// Making elements, and bringing those on the page up to date. Strings always become text.

const HANDLERS = ["onclick", "onsubmit", "oninput", "onchange", "onkeydown", "onpaste"];
const CONTROLS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;
const policy = globalThis.trustedTypes?.createPolicy("markdown", { createHTML: (html) => html });

/** Spell out the characters that would hide or reorder text. */
const spelled = (text) =>
  `${text}`
    .replaceAll("\r\n", "\n")
    .replace(CONTROLS, (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`);

const nodes = (children) =>
  children
    .flat(Infinity)
    .filter(Boolean)
    .map((child) => (child instanceof Node ? child : new Text(spelled(child))));

/**
 * `h("a.button", { href }, "text")`. The attributes may be left out, and falsy children are dropped.
 * `current` is a field's value, which `paint` keeps up to date.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  const { current, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...classes);
  element.append(...nodes(children));
  if (current !== undefined) element.value = element.current = current;
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...nodes(children));
  return element;
}

/** The only way in for markup: the `html` that the console's server made of a body. */
export function markdown({ html, body }) {
  if (html === undefined) return h(".markdown", h("p", body));
  const element = h(".markdown");
  element.innerHTML = policy ? policy.createHTML(html) : html;
  return element;
}

/** Have the whole page painted again, after a change that the feed did not bring. */
export const redraw = () => dispatchEvent(new Event("redraw"));

/** A room's other tabs stay on the page, hidden. */
export const onShow = (selector) =>
  [...document.querySelectorAll(selector)].find((node) => node.checkVisibility());

/**
 * Make `parent` hold these children, patching what is there so that focus, selection and scrolling stay.
 * Elements are matched by `data-key`, or else in order. One with `data-keep` looks after itself.
 */
export function paint(parent, ...children) {
  const box = parent.matches(".scroll") && parent.querySelector("textarea:focus");
  const top = box && box.getBoundingClientRect().top;
  replaceChildren(parent, children);
  // What appears above the box that is being typed in must not push it off the screen.
  if (box?.isConnected) parent.scrollTop += box.getBoundingClientRect().top - top;
}

function replaceChildren(parent, children) {
  const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;
  const fresh = nodes(children);
  const standing = new Set(fresh.filter((node) => node.parentNode === parent));
  const others = [...parent.childNodes].filter((node) => !standing.has(node));
  const spare = Map.groupBy(others, kind);
  const wanted = fresh.map((node) =>
    standing.has(node) ? node : patch(spare.get(kind(node))?.shift(), node),
  );
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    // Moving the node that has the focus would blur it, so the others move around it.
    const stays = node === next || (node.parentNode === parent && node.contains(document.activeElement));
    if (stays) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (!old) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  if (old.hasAttribute("data-keep")) return old;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  replaceChildren(old, [...fresh.childNodes]);
  if (old.type === "checkbox") old.checked = fresh.checked;
  if ("current" in fresh && old.value !== fresh.current) old.value = fresh.current;
  return old;
}
