// A room: its heading, its tabs, and the details beside them.

import { complete, forceClose, pause, wake } from "../actions.js";
import { call, loaded } from "../api.js";
import { copy } from "../dialogs.js";
import { h, paint } from "../dom.js";
import { erasures } from "../erasing.js";
import { feed, hasEnded } from "../feed.js";
import { icon, kindIcon } from "../icons.js";
import { roomLink, searchLink, siteLink } from "../links.js";
import { empty, pending, status } from "../parts.js";
import { countTo, nthSeq } from "../seqs.js";
import { backlogTab } from "./backlog.js";
import { boardTab } from "./board.js";
import { claimsTab } from "./claims.js";
import { details } from "./details.js";
import { rolesTab } from "./roles.js";
import { talkTab } from "./talk.js";

const TABS = [
  { path: "", label: "Transcript", make: talkTab },
  { path: "board", label: "Board", make: boardTab, teams: true },
  { path: "backlog", label: "Backlog", make: backlogTab, teams: true },
  { path: "claims", label: "Claims", make: claimsTab },
  { path: "roles", label: "Roles", make: rolesTab, teams: true },
  { path: "details", label: "Details", make: talkTab }, // for a screen too narrow to show both
];

function heading(now, tabs, current) {
  const { room, subject, kind, state, team } = now;
  const controls = !hasEnded(now) && [
    (state === "paused" ? wake : pause)(room),
    (team ? complete : forceClose)(room),
  ];
  const tab = ({ path, label }) =>
    h(
      `a.tab-${path}`,
      { href: path ? roomLink(room, path) : roomLink(room), "aria-current": path === current.path && "page" },
      label,
    );
  const start =
    countTo(now) > 1 &&
    !current.path &&
    h("a.to-start", { href: roomLink(room, nthSeq(now, 1)) }, icon("up"), "First entry");
  return [
    h(
      ".room-title.spread",
      h(
        "div",
        h("h1.clip", { title: subject }, subject),
        h(
          "p.meta",
          status(state),
          h("span.kind", kindIcon(kind), kind),
          h(
            "button.room-id",
            { type: "button", title: "Copy the id", onclick: () => copy(room, "the id") },
            h("span.clip", room),
            icon("copy"),
          ),
        ),
      ),
      h(
        ".buttons",
        h("a.button", { href: searchLink({ room }) }, icon("search"), h("span", "Search")),
        controls,
      ),
    ),
    h("nav.tabs", { "aria-label": "Room" }, tabs.map(tab), start),
  ];
}

export function roomView(reference) {
  const [node, head, body, aside] = [
    h(".room"),
    h("header.room-head"),
    h(".room-body"),
    h("aside.details", { "aria-label": "Details" }),
  ];
  const made = new Map();
  let address = []; // after the room: a tab and its part, or an entry's seq
  let [query, kept, tab] = [];
  let arrived = false;
  let erased = null; // the room's `erasures` at the last paint
  const now = loaded(
    async () => ({ ...(await call("status", { room: now.value?.room ?? reference })), got: Date.now() }),
    show,
  );

  /** A hidden tab loads nothing, so it would show erased text again for a moment. */
  function dropHiddenTabs() {
    for (const [make, other] of made) {
      if (other === tab) continue;
      other.node.remove();
      made.delete(make);
    }
  }

  function show() {
    if (now.error?.code === "room_not_found") {
      const back = h("a.button", { href: "#/rooms" }, "See the rooms");
      return paint(
        node,
        empty("search", "There is no such room", `\`${reference}\` was deleted, or never opened here.`, back),
      );
    }
    if (!now.value || feed.person === null) return paint(node, pending(now.error));
    if (erased !== erasures(now.value.room)) dropHiddenTabs();
    erased = erasures(now.value.room);
    const tabs = TABS.filter(({ teams }) => now.value.team || !teams);
    const chosen = tabs.find(({ path }) => path === address[0]) ?? tabs[0];
    if (!made.has(chosen.make)) made.set(chosen.make, chosen.make(now.value.room));
    tab = made.get(chosen.make);
    Object.assign(node.dataset, { tab: chosen.path, room: now.value.room });
    paint(head, heading(now.value, tabs, chosen));
    paint(aside, details(now.value));
    paint(node, head, aside, body); // in this order, Tab need not cross a transcript to reach the details
    // Tabs are hidden and not removed, so that each keeps its place.
    if (!tab.node.isConnected) body.append(tab.node);
    for (const other of made.values()) other.node.hidden = other !== tab;
    if (!arrived) tab.go(chosen.path ? address[1] : /^[1-9]\d*$/.exec(address[0])?.[0], query, kept);
    arrived = true;
    tab.update(now.value);
  }

  function update(changed) {
    // A room of another site is shown in that site's console, which has its news and its rights.
    const [, site] = reference.trim().toLowerCase().split("@");
    if (site && feed.site && site !== feed.site) return location.replace(siteLink(site) + location.hash);
    if (!now.value || now.error || changed.has(now.value.room)) now.refresh();
    show();
  }

  function go(parts, newQuery, place) {
    address = parts;
    query = newQuery;
    kept = place;
    arrived = false;
  }
  return {
    node,
    go,
    update,
    place: () => tab?.place?.(),
    title: () => (now.value ?? feed.rooms.get(reference)?.summary)?.subject ?? reference,
  };
}
