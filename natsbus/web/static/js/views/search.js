// Search. The address holds the query and its filters, so that Back returns to the hits.

import { loaded } from "../api.js";
import { h, paint } from "../dom.js";
import { isErased } from "../erasing.js";
import { recentRooms } from "../feed.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { searchLink } from "../links.js";
import { empty, field, page, pending, scroll, select } from "../parts.js";
import { rewrite } from "../places.js";
import { findHits, hit, LIMIT } from "./hits.js";
import { allRooms, roomRow, roomsMatching } from "./rooms.js";

const ROOMS_SHOWN = 5;
const TYPING_MS = 200;
const [SOONEST_MS, LATEST_MS] = [500, 30_000]; // a query that is too slow stays partial, so the pauses grow
const MODES = [
  ["", "Words"],
  ["semantic", "Meaning"],
  ["hybrid", "Both"],
];

function nothing({ partial, mode }) {
  if (partial) return empty("search", "Nothing found so far", "If this goes on, narrow it by room or day.");
  const advice = mode === "words" ? "Every word must occur. Try fewer words" : "Try other words";
  return empty("search", "Nothing found", `${advice}, or drop a filter.`);
}

/** Whether a later try may find more: the hub was away, or its index or its model was not ready. */
const unfinished = ({ value, error }) =>
  error ? error.code === "unavailable" : value?.partial || value?.fell_back?.includes("ask again");

export function searchView() {
  const results = h(".stack", { "aria-live": "polite" });
  const suggestions = h("datalist", { id: "subjects" });
  const given = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value.trim()));
  const input = (name, more) => h("input", { name, autocomplete: "off", ...more });
  let timer; // for the next search, after typing or after an unfinished answer
  let pause = SOONEST_MS;
  let waiting = false;

  const all = allRooms(show);
  const found = loaded(async () => {
    if (!given().query) return null;
    const listing = all.value ?? all.refresh();
    if (given().room) await listing;
    if (given().room && !all.value) throw all.error;
    return findHits(given(), all.rows());
  }, answered);

  /** The rooms whose subject matches, unless a filter narrows the search to entries. */
  function subjects() {
    const { query, mode, ...filters } = given();
    const rows = query && !Object.keys(filters).length ? roomsMatching(all.rows(), query) : [];
    const everyOne = h("a", { href: `#/rooms?${new URLSearchParams({ filter: query })}` }, "See them all");
    return (
      rows.length && [
        h(
          "p.muted",
          `${count(rows.length, "room")} with that subject. `,
          rows.length > ROOMS_SHOWN && everyOne,
        ),
        h(".card.list", { "data-key": "rooms" }, rows.slice(0, ROOMS_SHOWN).map(roomRow)),
      ]
    );
  }

  function answered() {
    waiting = false;
    show();
    if (timer || !unfinished(found)) return;
    later(ask, pause);
    pause = Math.min(pause * 2, LATEST_MS);
  }

  function show() {
    const { value, error } = found;
    results.ariaBusy = waiting;
    const tip =
      'Text is taken literally, so `src/auth/token.py` finds that path. Put a phrase in `"quotes"`.';
    const rooms = subjects();
    if (error) return paint(results, rooms, pending(error));
    if (!value)
      return paint(results, rooms, waiting ? pending() : empty("search", "Find what was said", tip));
    const hits = value.results.filter(({ room, seq }) => !isErased(room, seq));
    const notes = [
      hits.length && (value.more ? `The best ${hits.length} hits.` : `${count(hits.length, "hit")}.`),
      value.fell_back && `Searched by words: ${value.fell_back}`,
      value.partial && "Not everything is searched yet. Further hits will appear here.",
    ].filter(Boolean);
    paint(
      results,
      rooms,
      h("p.muted", notes.join(" ")),
      hits.length
        ? h(
            ".card.list",
            hits.map((row) => hit(row, given().query ?? "")),
          )
        : !rooms && nothing(value),
    );
  }

  function later(job, ms) {
    clearTimeout(timer);
    timer = setTimeout(() => form.isConnected && job(), ms);
  }

  function ask() {
    timer = clearTimeout(timer);
    found.refresh();
  }

  function begin() {
    [pause, waiting] = [SOONEST_MS, "query" in given()];
    show();
    ask();
  }

  function search(event) {
    event?.preventDefault();
    rewrite(searchLink(given()));
    begin();
  }

  const form = h(
    "form.search",
    { role: "search", onsubmit: search, oninput: () => later(search, TYPING_MS) },
    h(
      ".search-box.card",
      icon("search"),
      input("query", {
        type: "search",
        placeholder: "Words or a path",
        "aria-label": "Search for",
      }),
      h("button.button.primary", "Search"),
    ),
    h(
      ".filters",
      field("Room", input("room", { list: suggestions.id, placeholder: "Any" })),
      field("Sender", input("sender", { placeholder: "Anyone" })),
      field("Type", input("type", { placeholder: "Any" })),
      field("Match", select({ name: "mode" }, MODES)),
      field("From", input("since", { type: "date" })),
      field("Through", input("until", { type: "date" })),
    ),
    suggestions,
  );

  function go(_, query) {
    for (const control of form.elements) if (control.name) control.value = query.get(control.name) ?? "";
    form.elements.query.focus({ preventScroll: true });
    begin();
  }

  function update() {
    const recent = recentRooms().slice(0, LIMIT);
    paint(
      suggestions,
      recent.map(({ summary }) => h("option", { value: summary.subject })),
    );
    show();
  }

  /** The arrows lead from the box through the hits, past the filters. */
  function onkeydown(event) {
    const stops = [form.elements.query, ...results.querySelectorAll(".room-row, .hit")];
    const [place, step] = [stops.indexOf(event.target), { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (place < 0 || !step || event.isComposing) return;
    event.preventDefault();
    stops[place + step]?.focus();
  }

  const content = h(".stack", { onkeydown }, form, results);
  const node = scroll(page("Search", "Every room, archived ones too", null, content));
  return { node, go, update, title: () => "Search" };
}
