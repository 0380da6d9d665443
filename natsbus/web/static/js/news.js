// Which rooms have entries that the person has not seen in this browser.

import { entriesAfter } from "./api.js";
import { redraw } from "./dom.js";
import { feed } from "./feed.js";
import { isOwn } from "./people.js";
import { countTo, hasEntry } from "./seqs.js";
import { stored } from "./stored.js";

const OWN_AT_ONCE = 200; // one press can post many entries, as when it drops a task with its parts

const read = stored("read"); // by room: the last entry that was on the screen
const own = stored("own"); // by room: the seqs of what the person did after that
const firstVisit = stored("first-visit");

/** What was said before the first visit is no news. */
export function beginReading() {
  if (firstVisit.get("at")) return;
  firstVisit.set("at", Date.now());
  markAllRead();
}

export function markAllRead() {
  for (const [room, { summary }] of feed.rooms) markRead(room, summary.head);
}

export const lastRead = (room) => read.get(room) ?? 0;

export const markRead = (room, seq) => seq > lastRead(room) && read.set(room, seq);

/** Note which of a room's entries after this seq are the person's own, since those are no news. */
export async function noteOwn(room, after) {
  const entries = await entriesAfter(room, Math.max(after, lastRead(room)), OWN_AT_ONCE).catch(() => []);
  const seqs = entries.filter(isOwn).map(({ seq }) => seq);
  if (!seqs.length) return;
  own.set(room, [...new Set([...unreadOwn(room), ...seqs])]);
  redraw();
}

const unreadOwn = (room) => (own.get(room) ?? []).filter((seq) => seq > lastRead(room));

export function forgetRead(room) {
  read.set(room, undefined);
  own.set(room, undefined);
}

export function newEntries(summary) {
  if (summary.state === "archived") return 0;
  const unread = countTo(summary) - countTo(summary, lastRead(summary.room));
  return unread && unread - unreadOwn(summary.room).filter((seq) => hasEntry(summary, seq)).length;
}
