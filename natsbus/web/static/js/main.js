// Choosing the view from the address, and passing on the feed's news.
//
// A view is `{ node, title(), update(changed), go?(parts, query, place), place?() }`. It lives on while `go` can
// serve the address. `place()` is what `go` gets back when the person returns to this step of the history.
// Whatever may show the text of an archived room has `data-room`, so that the feed watches it for erasures.

import { announce } from "./alerts.js";
import { clearComplaint } from "./dialogs.js";
import { allDrafts } from "./drafts.js";
import { forgetErased } from "./erasing.js";
import { feed, follow } from "./feed.js";
import { onKey } from "./keys.js";
import { beginReading, forgetRead } from "./news.js";
import { arrive, leave } from "./places.js";
import { onClick } from "./presses.js";
import { roomView } from "./room/room.js";
import { paintShell } from "./shell.js";
import { agentsView } from "./views/agents.js";
import { needsView } from "./views/needs.js";
import { networkView } from "./views/network.js";
import { roomsView } from "./views/rooms.js";
import { runsView } from "./views/runs.js";
import { searchView } from "./views/search.js";

const VIEWS = new Map([
  ["", needsView],
  ["rooms", roomsView],
  ["room", roomView],
  ["agents", agentsView],
  ["runs", runsView],
  ["search", searchView],
  ["network", networkView],
]);

const main = document.querySelector("main");
let shown = {};

function address() {
  const [path, query] = location.hash.slice(2).split("?");
  const [name, room = "", ...rest] = path.split("/").map((part) => new URLSearchParams(`=${part}`).get(""));
  return { name: VIEWS.has(name) ? name : "", room, rest, query: new URLSearchParams(query) };
}

const keepPlace = () => leave(shown.view?.place?.());

function route({ again = false } = {}) {
  const { name, room, rest, query } = address();
  keepPlace();
  const place = again ? {} : arrive();
  clearComplaint({ always: true });
  if (name !== shown.name || room !== shown.room) {
    if (shown.view) main.focus();
    shown = { name, room, view: VIEWS.get(name)(room) };
    main.replaceChildren(shown.view.node);
  }
  shown.view.go?.(rest, query, place);
  update(new Set());
}

function update(changed) {
  if (feed.ready) beginReading();
  if (feed.ready && !feed.outage) forgetErased();
  for (const room of changed) if (!feed.rooms.has(room)) forgetRead(room);
  shown.view.update(changed);
  paintShell(shown.name, shown.room);
  announce(shown.view.title());
  clearComplaint();
}

function quotedRooms() {
  const onPage = [...main.querySelectorAll("[data-room]")].map(({ dataset }) => dataset);
  return [...onPage, ...allDrafts()].map(({ room }) => room);
}

addEventListener("hashchange", () => route());
addEventListener("pagehide", keepPlace);
addEventListener("redraw", () => update(new Set()));
addEventListener("keydown", onKey);
addEventListener("click", onClick, { capture: true });
addEventListener(
  "click",
  ({ target }) => target.closest("a")?.href === location.href && route({ again: true }),
);
document.addEventListener("visibilitychange", () => update(new Set()));
document.querySelector("#skip").onclick = () => main.focus();
route();
follow(update, quotedRooms);
