// Every room, the most recently active first. The address holds the choice of rooms, so that Back returns to it.

import { callForAll, loaded } from "../api.js";
import { h, paint, redraw } from "../dom.js";
import { feed, hasEnded, isGone, recentRooms } from "../feed.js";
import { ago, count, number } from "../format.js";
import { kindIcon } from "../icons.js";
import { roomLink } from "../links.js";
import { markAllRead, newEntries } from "../news.js";
import {
  avatar,
  badge,
  button,
  capMeter,
  empty,
  filterBox,
  page,
  pending,
  scroll,
  segments,
  status,
} from "../parts.js";
import { isGuest, isLinked } from "../people.js";
import { countTo } from "../seqs.js";
import { rewrite } from "../places.js";
import { openRoom } from "./open.js";

const STEP = 100;
const FACES = 4;
const ID_CHARS = 8; // the least of an id's start that finds its room
const TABS = {
  Active: (summary) => !hasEnded(summary),
  New: (summary) => newEntries(summary) > 0, // also closed ones, where a late answer may wait
  Closed: ({ state }) => state === "closed",
  Archived: ({ state }) => state === "archived",
};

const openButton = () => feed.acts && button("Open a room", openRoom, { symbol: "plus", tone: "primary" });

export function noRooms() {
  if (isGuest() || isLinked())
    return empty("chat", "No rooms yet", "Those that are shared with you appear here.");
  const text =
    "Run `natsbus install` to connect your agents, start two, and tell one to ask the other. " +
    "Or run `natsbus demo` to watch two scripted agents talk.";
  return empty("chat", "No rooms yet", text, openButton());
}

/** The feed leaves archived rooms out, so `rows()` adds them once `refresh()` has loaded them. */
export function allRooms(show) {
  const listed = loaded(() => callForAll("rooms", "rooms", { all: true }), show);
  const archived = () => (listed.value ?? []).filter(({ room }) => !feed.rooms.has(room) && !isGone(room));
  listed.rows = () => [...recentRooms(), ...archived().map((summary) => ({ summary }))];
  return listed;
}

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** The rooms whose subject holds every word, or whose id starts with the text. The rest of an id is a date. */
export function roomsMatching(rows, text) {
  const words = plain(text).replaceAll('"', " ").split(/\s+/);
  const id = plain(text).trim();
  return rows.filter(
    ({ summary: { subject, room } }) =>
      words.every((word) => plain(subject).includes(word)) || (id.length >= ID_CHARS && room.startsWith(id)),
  );
}

export function roomRow({ summary, needs = [] }) {
  const { room, subject, kind, state, members, messages, hard_cap, active_at } = summary;
  const entries = countTo(summary);
  const size = hard_cap
    ? `${number(messages)} of ${number(hard_cap)}`
    : `${number(entries)} ${entries === 1 ? "entry" : "entries"}`;
  const news = newEntries(summary);
  return h(
    "a.room-row",
    { href: roomLink(room), "data-key": room, "data-room": room },
    h("span.need-icon.plain", kindIcon(kind)),
    h(
      ".room-name",
      h(
        "strong",
        h("span.clip", subject),
        needs.length && badge("Needs you", "accent"),
        news && badge(`${number(news)} new`, "info"),
      ),
      h("span.meta", h("span.clip", `${kind} · ${room}`)),
    ),
    h(
      "span.faces",
      { title: members.join(", ") },
      members.slice(0, FACES).map((name) => avatar(name)),
    ),
    h("span.size", size, hard_cap && capMeter(summary)),
    h("span.when", status(state), ago(active_at)),
  );
}

export function roomsView() {
  const node = scroll();
  const all = allRooms(update);
  let tab = "Active";
  let filter = ""; // it looks through all three tabs
  let shown = STEP;

  function choose(newTab, newFilter) {
    const wanted = newTab === "Archived" || newFilter;
    if (wanted && (newTab !== tab || !filter)) all.refresh();
    tab = newTab;
    filter = newFilter;
    shown = STEP;
    const query = new URLSearchParams({ ...(tab !== "Active" && { tab }), ...(filter && { filter }) });
    rewrite(query.size ? `#/rooms?${query}` : "#/rooms");
    update();
  }

  function go(_, query, place) {
    choose(Object.hasOwn(TABS, query.get("tab")) ? query.get("tab") : "Active", query.get("filter") ?? "");
    shown = place.shown ?? STEP;
  }

  function showMore() {
    shown += STEP;
    update();
  }

  function nothing() {
    if ((filter || tab === "Archived") && !all.value) return pending(all.error);
    if (filter)
      return empty("search", "No room matches", "The filter looks at subjects and ids, in all tabs.");
    if (!feed.rooms.size && tab === "Active") return noRooms();
    if (tab === "New") return empty("check", "Nothing new", "You have seen every entry in this browser.");
    const fate = "A room is archived once it has long been idle or closed, and stays readable.";
    return empty("chat", `No ${tab.toLowerCase()} rooms`, fate);
  }

  function list() {
    const rooms = filter
      ? roomsMatching(all.rows(), filter)
      : all.rows().filter(({ summary }) => TABS[tab](summary));
    if (!rooms.length) return nothing();
    return [
      h(".card.list", rooms.slice(0, shown).map(roomRow)),
      rooms.length > shown && button("Show more", showMore),
    ];
  }

  function controls() {
    const unread = recentRooms().filter(({ summary }) => TABS.New(summary)).length;
    const tally = (name) => name === "New" && unread && h("span.tally", number(unread));
    const tabs = segments(Object.keys(TABS), !filter && tab, (name) => choose(name, ""), tally);
    const readAll = unread && button("Mark all as read", () => (markAllRead(), redraw()), { tone: "quiet" });
    const box = filterBox("Filter rooms", "Filter by subject", filter, (text) => choose(tab, text));
    return h(".room-filters", tabs, readAll, box);
  }

  function update() {
    if (!feed.ready) return paint(node, pending());
    const lead = `${count(feed.rooms.size, "room")} at ${feed.site}`;
    const opener = (feed.rooms.size || tab !== "Active" || filter) && openButton(); // else the empty state has it
    paint(node, page("Rooms", lead, opener, h(".stack", controls(), list())));
  }
  return { node, go, update, place: () => ({ shown }), title: () => "Rooms" };
}
