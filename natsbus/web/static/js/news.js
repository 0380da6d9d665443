// Which rooms have entries that the person has not seen in this browser.

import { entriesAfter } from "./api.js";
import { feed } from "./feed.js";
import { countTo } from "./seqs.js";
import { stored } from "./stored.js";

const read = stored("read"); // by room: the last entry that was on the screen
const firstVisit = stored("first-visit");

/** What was said before the first visit is no news. */
export function beginReading() {
  if (firstVisit.get("at")) return;
  firstVisit.set("at", Date.now());
  for (const [room, { summary }] of feed.rooms) markRead(room, summary.head);
}

export const lastRead = (room) => read.get(room) ?? 0;

export const markRead = (room, seq) => seq > lastRead(room) && read.set(room, seq);

/** The person's own entry is no news, unless others before it are. Across a restore only the hub can tell. */
export async function markOwnRead(room, seq) {
  const after = lastRead(room);
  const [next] = seq === after + 1 ? [{ seq }] : await entriesAfter(room, after, 1).catch(() => []);
  if (next?.seq === seq) markRead(room, seq);
}

export const forgetRead = (room) => read.set(room, undefined);

export const newEntries = (summary) =>
  summary.state === "archived" ? 0 : countTo(summary) - countTo(summary, lastRead(summary.room));
