// Single keys, which work whenever no field has the focus.

import { dialog } from "./dialogs.js";
import { h, onShow } from "./dom.js";
import { openRoom } from "./views/open.js";

const go = (hash) => () => location.assign(hash);

const SCROLLING = ["ArrowUp", "ArrowDown", "PageUp", "PageDown", "Home", "End"];

const TYPING_PAUSE_MS = 3000;
let typing = null; // `{ field, at }` of the last key that went into a field

/** The page itself never scrolls, so from outside the view's list these keys would do nothing. */
function aimScrolling(event) {
  const { key, target } = event;
  const lost = key === " " ? !target.matches("button") : SCROLLING.includes(key);
  if (!lost || target.closest(".scroll, .scroller")) return;
  const list = onShow(".scroll, .scroller");
  list?.focus();
  if (list && !list.dispatchEvent(new KeyboardEvent("keydown", { key, cancelable: true })))
    event.preventDefault();
}

function search() {
  const box = document.querySelector(".search [type=search]");
  if (box) box.focus();
  else location.assign("#/search");
}

const KEYS = new Map([
  ["n", ["Needs you", go("#/")]],
  ["r", ["Rooms", go("#/rooms")]],
  ["a", ["Agents", go("#/agents")]],
  ["u", ["Runs", go("#/runs")]],
  ["/", ["Search", search]],
  ["m", ["Sites and machines", go("#/network")]],
  ["o", ["Open a room or a team", openRoom]],
  ["c", ["Write, or answer the first need", () => onShow("main textarea")?.focus()]],
  ["?", ["This list", showKeys]],
]);

export function showKeys() {
  const rows = [...KEYS].map(([key, [meaning]]) => [key, meaning]);
  rows.push(
    ["PgUp PgDn", "Scroll, as the arrows do"],
    ["Home End", "The start or the end of a room"],
    ["Ctrl+Enter", "Send (⌘+Enter on a Mac)"],
    ["Esc", "Leave a field, or close a dialog"],
  );
  dialog(
    "Keys",
    h(
      "dl.keys",
      rows.map(([key, meaning]) => [h("dt", h("kbd", key)), h("dd", meaning)]),
    ),
  );
}

for (const move of ["pointerdown", "hashchange", "submit", "close"]) {
  addEventListener(move, () => (typing = null), { capture: true });
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (document.querySelector("dialog")) return;
  if (event.target.matches("input, textarea, select")) {
    typing = event.key === "Escape" ? null : { field: event.target, at: event.timeStamp };
    if (!typing) event.target.blur();
  } else if (typing && !typing.field.isConnected && event.timeStamp - typing.at < TYPING_PAUSE_MS) {
    typing.at = event.timeStamp; // the field went away under the person's hands, so these are no shortcuts
  } else if (KEYS.has(event.key)) {
    event.preventDefault();
    KEYS.get(event.key)[1]();
  } else aimScrolling(event);
}
