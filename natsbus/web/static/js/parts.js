// Small pieces that several views show.

import { h } from "./dom.js";
import { feed } from "./feed.js";
import { icon } from "./icons.js";
import { nameOf } from "./people.js";
import { cause } from "./problems.js";

const HUES = 8;
const RUNS = { done: ["Done", "good"], failed: ["Failed", "bad"], stopped: ["Stopped"] };
const STATE_TONES = {
  open: "good",
  paused: "warn",
  waiting: "good",
  live: "info",
  stale: "warn",
  offline: "bad",
  idle: "good",
  busy: "info",
  blocked: "warn",
  standby: "good",
  unreachable: "warn",
};

/** Only a person's has the figure, so no name can pose as one. `by` is that person's name. */
export function avatar(name, by = "") {
  if (by) return h(`span.avatar.${by === feed.person ? "you" : "colleague"}`, { title: by }, icon("person"));
  const letters = [...name];
  const hue = letters.reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0) % HUES;
  return h(`span.avatar.hue-${hue}`, { title: name, "aria-hidden": "true" }, letters[0]?.toUpperCase());
}

/** Who wrote an entry. An agent may call itself "You", but not in this dress. */
export const author = (entry) =>
  entry.by ? h("strong.by-person", icon("person"), nameOf(entry)) : h("strong", entry.sender);

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export const runBadge = (status) => badge(...(RUNS[status] ?? [status]));

/** Says that a room has new entries. */
export const newsMark = (entries) =>
  entries > 0 && h("span.news", { role: "img", "aria-label": `${entries} new`, title: `${entries} new` });

/** A room's state, or a member's presence. */
export const status = (state) => h(`span.status.${STATE_TONES[state] ?? "plain"}`, state);

export function button(label, onclick, { symbol, tone = "plain", ...attributes } = {}) {
  return h(
    `button.button.${tone}`,
    { type: "button", onclick, ...attributes },
    symbol && icon(symbol),
    h("span", label),
  );
}

export const iconButton = (symbol, label, onclick) =>
  h("button.icon-button", { type: "button", title: label, "aria-label": label, onclick }, icon(symbol));

export const meter = (value, max, label, tone = "accent") =>
  h(`progress.${tone}`, { value, max: Math.max(max, 1), "aria-label": label });

export const capMeter = ({ messages, hard_cap }) =>
  meter(
    messages,
    hard_cap,
    "Messages used",
    ["accent", "warn", "bad"][(messages >= hard_cap * 0.8) + (messages >= hard_cap)],
  );

/** A sentence whose commands are between backticks. */
export const prose = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

export const empty = (symbol, title, text, ...more) =>
  h(".empty", h("span.need-icon.accent", icon(symbol)), h("h2", title), h("p", prose(text)), more);

/** What stands in for a view until its first answer. */
export function pending(error) {
  if (feed.outage) return empty("network", "Not connected", "This loads once the connection is back.");
  return error
    ? empty(
        "warning",
        prose(cause(error)),
        error.code === "unavailable" ? "This loads as soon as it can." : "",
      )
    : h("p.loading", "Loading…");
}

export function tile(symbol, tone, title, lines, href) {
  return h(
    `${href ? "a" : "div"}.tile.card`,
    { href },
    h(`span.need-icon.${tone}`, icon(symbol)),
    h(
      "div",
      h("h3", title),
      lines.filter(Boolean).map((line) => h("p.muted", line)),
    ),
  );
}

/** The part of a view that scrolls. Keys can scroll only what can have the focus. */
export const scroll = (...content) => h(".scroll", { tabindex: -1 }, content);

export const page = (title, lead, actions, ...content) =>
  h(".page", h("header.page-head.spread", h("div", h("h1", title), h("p", lead)), actions), content);

export const field = (label, control, help) =>
  h("label.field", h("span", label), control, help && h("small", help));

export function filterBox(label, placeholder, current, change) {
  const oninput = ({ target }) => change(target.value);
  return h(
    ".search-box.card",
    icon("search"),
    h("input", { type: "search", "aria-label": label, placeholder, current, oninput }),
  );
}

/** A row of buttons of which one is chosen. `note(name)` may add something to a label. */
export function segments(names, chosen, choose, note) {
  const segment = (name) =>
    h(
      "button",
      { type: "button", "aria-pressed": `${name === chosen}`, onclick: () => choose(name) },
      name,
      note?.(name),
    );
  return h(".segments", names.map(segment));
}

/** `options` are pairs of a value and its label. */
export const select = (attributes, options) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value: value || true, "data-key": value }, label)),
  );

export function table(headings, rows) {
  const heading = (text) => h("th", text);
  const cell = (content, place) => h("td", { "data-label": headings[place] }, content);
  const row = (cells) => h("tr", cells.map(cell));
  return h("table.rows.card", h("thead", h("tr", headings.map(heading))), h("tbody", rows.map(row)));
}
