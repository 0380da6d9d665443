// Times and counts, in words.

import { h } from "./dom.js";

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];
const DAY = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const thisYear = new Intl.DateTimeFormat(undefined, DAY);
const earlier = new Intl.DateTimeFormat(undefined, { year: "numeric", ...DAY });
const list = new Intl.ListFormat("en-GB");
const exact = new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "medium" });

export const number = (n) => n.toLocaleString("en");

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function byteSize(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KB", "MB", "GB"][power]}`;
}

export const listing = (words) => list.format(words);

export function span(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

/** To the minute, as in "1 h 59 min". */
export function exactSpan(seconds) {
  const [, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  return size > 60 && seconds % size >= 60 ? `${span(seconds)} ${exactSpan(seconds % size)}` : span(seconds);
}

/** To the second, as in "3 min 20 s". */
export function duration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  return seconds > 60 && seconds < 3600 ? `${span(seconds)} ${span(seconds % 60)}` : exactSpan(seconds);
}

/** A run often costs less than a cent. */
export const dollars = (cost) => `$${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;

const time = (at, text) => h("time", { datetime: at, title: exact.format(new Date(at)) }, text);

export function ago(at) {
  const seconds = (Date.now() - Date.parse(at)) / 1000;
  return time(at, seconds < 60 ? "just now" : `${span(seconds)} ago`);
}

export const age = (at) => time(at, span(Math.max(0, Date.now() - Date.parse(at)) / 1000));

/** Always with the day, since the page may stay open past midnight. */
export function clock(at) {
  const date = new Date(at);
  return time(at, (date.getFullYear() === new Date().getFullYear() ? thisYear : earlier).format(date));
}
