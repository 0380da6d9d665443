// Every room, the most recently active first. The address holds the choice of rooms, so that Back returns to it.

import { callForAll, loaded } from "../api.js";
import { h, paint } from "../dom.js";
import { feed, recentRooms } from "../feed.js";
import { ago, count, number } from "../format.js";
import { kindIcon } from "../icons.js";
import { roomLink } from "../links.js";
import { newEntries } from "../news.js";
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
  status,
} from "../parts.js";
import { countTo } from "../seqs.js";
import { rewrite } from "../places.js";
import { openRoom } from "./open.js";

const STEP = 100;
const FACES = 4;
const TABS = { Active: ["open", "paused"], Closed: ["closed"], Archived: ["archived"] };

const openButton = () => feed.owner && button("Open a room", openRoom, { symbol: "plus", tone: "primary" });

export function noRooms() {
  const text = "Ask an agent to open one, or run `natsbus demo` to watch two scripted agents talk.";
  return empty("chat", "No rooms yet", text, openButton());
}

/** The feed leaves archived rooms out, so `rows()` adds them once `refresh()` has loaded them. */
export function allRooms(show) {
  const listed = loaded(() => callForAll("rooms", "rooms", { all: true }), show);
  const archived = () => (listed.value ?? []).filter(({ room }) => !feed.rooms.has(room));
  listed.rows = () => [...recentRooms(), ...archived().map((summary) => ({ summary }))];
  return listed;
}

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** The rooms whose subject or id holds every word. */
export function roomsMatching(rows, text) {
  const words = plain(text).replaceAll('"', " ").split(/\s+/);
  return rows.filter(({ summary: { subject, room } }) => {
    const name = plain(`${subject} ${room}`);
    return words.every((word) => name.includes(word));
  });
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
    { href: roomLink(room), "data-key": room },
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
    const fate = "A room is archived once it has long been idle or closed, and stays readable.";
    return empty("chat", `No ${tab.toLowerCase()} rooms`, fate);
  }

  function list() {
    const rooms = filter
      ? roomsMatching(all.rows(), filter)
      : all.rows().filter(({ summary }) => TABS[tab].includes(summary.state));
    if (!rooms.length) return nothing();
    return [
      h(".card.list", rooms.slice(0, shown).map(roomRow)),
      rooms.length > shown && button("Show more", showMore),
    ];
  }

  function controls() {
    const segment = (name) =>
      h(
        "button",
        { type: "button", "aria-pressed": `${name === tab && !filter}`, onclick: () => choose(name, "") },
        name,
      );
    const box = filterBox("Filter rooms", "Filter by subject", filter, (text) => choose(tab, text));
    return h(".room-filters", h(".segments", Object.keys(TABS).map(segment)), box);
  }

  function update() {
    if (!feed.ready) return paint(node, pending());
    const lead = `${count(feed.rooms.size, "room")} at ${feed.site}`;
    const opener = (feed.rooms.size || tab !== "Active" || filter) && openButton(); // else the empty state has it
    paint(node, page("Rooms", lead, opener, h(".stack", controls(), list())));
  }
  return { node, go, update, place: () => ({ shown }), title: () => "Rooms" };
}
