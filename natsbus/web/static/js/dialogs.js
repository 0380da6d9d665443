// Asking the person, and telling them how it went.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { button, iconButton } from "./parts.js";
import { explained, problem } from "./problems.js";

const TOAST_MS = 4000;
let complaint = null; // `{ element, lasts() }` of the refusal on show

export function dialog(title, ...content) {
  const close = iconButton("cross", "Dismiss", () => element.close());
  const element = h("dialog", { "aria-label": title }, h("header.spread", h("h2", title), close), content);
  element.onclose = () => element.remove();
  document.body.append(element);
  element.showModal();
  return element;
}

export function confirmed(title, text, label) {
  const cancel = button("Cancel", () => element.close(), { autofocus: true });
  const agree = button(label, () => element.close("yes"), { tone: "danger" });
  const element = dialog(title, h("p", text), h("footer", cancel, agree));
  return new Promise((answer) =>
    element.addEventListener("close", () => answer(element.returnValue === "yes")),
  );
}

export function toast(text) {
  const element = h(".toast.card", icon("check"), h("p", text));
  document.querySelector("#toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/** Show a refusal until it is dismissed, its cause has gone or the view changes. */
export function complain(error, room) {
  const close = iconButton("cross", "Dismiss", () => element.remove());
  const element = h(".toast.card.bad", icon("warning"), h("p", explained(error)), close);
  document.querySelector("#toasts").replaceChildren(element);
  complaint = { ...problem(error, room), element };
}

export function clearComplaint({ always = false } = {}) {
  if (complaint && (always || !complaint.lasts())) complaint.element.remove();
}

export const copy = (text, what) =>
  navigator.clipboard.writeText(text).then(() => toast(`Copied ${what}.`), complain);
