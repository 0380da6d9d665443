// What surrounds every view: the navigation, the recent rooms and the state of the connection.

import { h, paint } from "./dom.js";
import { unsentDrafts } from "./drafts.js";
import { feed, needs, recentRooms } from "./feed.js";
import { icon, kindIcon } from "./icons.js";
import { showKeys } from "./keys.js";
import { roomLink, siteLink } from "./links.js";
import { newEntries } from "./news.js";
import { badge, iconButton, newsMark, prose } from "./parts.js";
import { isAlone, isGuest, isLinked } from "./people.js";
import { openRoom } from "./views/open.js";

const RECENT = 30;
// The bus's own advice also speaks of an agent's sandbox.
const HUB_DOWN = "Run `natsbus up` on the hub if it is stopped, or else check the network.";
const PLACES = [
  ["", "inbox", "Needs you"],
  ["rooms", "chat", "Rooms"],
  ["agents", "team", "Agents"],
  ["runs", "play", "Runs"],
  ["search", "search", "Search"],
  ["network", "network", "Network"],
];

const root = document.documentElement;
root.dataset.theme = localStorage.theme ?? "";

/** Going back to the system's theme follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  localStorage.theme = root.dataset.theme = root.dataset.theme === other ? "" : other;
}

const tally = (n) => n > 0 && h("span.tally", { "aria-label": `${n} waiting` }, `${n}`);

function roomRow({ summary, needs }, current, drafts) {
  const { room, subject, kind, state } = summary;
  const attributes = {
    href: roomLink(room),
    title: room,
    "data-key": room,
    "aria-current": room === current && "page",
  };
  return h(
    `a.place.${state}`,
    attributes,
    kindIcon(kind),
    h("span.clip", subject),
    drafts.some((draft) => draft.room === room) &&
      h("span.drafted", { title: "Has a draft" }, icon("pencil")),
    newsMark(newEntries(summary)),
    tally(needs.length),
  );
}

/** It needs no answer from the site on show, which may be down. */
function wayHome() {
  const away = feed.site ? feed.site !== feed.home : new URLSearchParams(location.search).has("site");
  const label = `Back to ${feed.home || "your own site"}`;
  return away && h("a.way-home", { href: siteLink("") }, icon("back"), h("span.clip", label));
}

const reader = () => (!feed.person || isAlone() || isLinked() ? feed.site : `${feed.person} at ${feed.site}`);

export function paintShell(place, room) {
  const [tone, connection] = feed.outage
    ? ["bad", "Cut off"]
    : feed.ready
      ? ["good", "Live"]
      : ["plain", "Connecting"];
  const hasRuns = feed.person === null || !(isGuest() || isLinked());
  const places = PLACES.filter(([path]) => path !== "runs" || hasRuns).map(([path, symbol, label]) =>
    h(
      "a.place",
      { href: `#/${path}`, "aria-current": path === place && "page" },
      icon(symbol),
      h("span.clip", label),
      !path && tally(needs().length),
      path === "rooms" && newsMark(recentRooms().reduce((sum, row) => sum + newEntries(row.summary), 0)),
    ),
  );
  const rooms = recentRooms().slice(0, RECENT);
  const drafts = unsentDrafts();
  paint(
    document.querySelector("#side"),
    h(
      ".brand",
      h("img", { src: "/static/icon.svg", alt: "" }),
      h("div", h("strong", "natsbus"), h("span.clip", reader())),
      feed.person !== null && !feed.acts && badge("Read-only", "warn"),
    ),
    h("nav.places", { "aria-label": "Views" }, places),
    h(
      "nav.recent",
      { "aria-label": "Recent rooms" },
      h("header.spread", h("h2", "Recent"), feed.acts && iconButton("plus", "Open a room", openRoom)),
      rooms.length
        ? rooms.map((row) => roomRow(row, room, drafts))
        : feed.ready && h("p.muted", "No rooms yet"),
    ),
    h(
      "footer.connection",
      h(`span.status.${tone}`, connection),
      iconButton("keys", "Keyboard shortcuts", showKeys),
      iconButton("theme", "Switch between light and dark", switchTheme),
    ),
  );
  paint(document.querySelector("#away"), wayHome());
  const { outage } = feed;
  const step = outage?.cause === "token" ? "" : " Trying again…";
  const advice = outage?.cause === "unreachable" ? HUB_DOWN : outage?.next;
  paint(
    document.querySelector("#outage"),
    outage && [
      icon("warning"),
      h("p", h("strong", "Cut off. "), prose(`${outage.message} ${advice}${step}`)),
    ],
  );
}
