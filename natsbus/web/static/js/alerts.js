// Calling the person back: the count in the tab's title, and a notification for new needs.

import { feed, needs } from "./feed.js";
import { roomLink } from "./links.js";
import { button } from "./parts.js";

const GATHER_MS = 1000; // needs that come within this time share one notification
const LINES = 5;
let known = null; // what was there at the start is on the screen already
const raised = new Map(); // each open notification, and the needs that it tells of
let gathered = null; // the keys of the needs for the next notification

// A phone's browser lets only a service worker notify.
const permission = () => matchMedia("(pointer: coarse)").matches || globalThis.Notification?.permission;

export function announce(title) {
  const waiting = needs();
  const marks = [waiting.length && `(${waiting.length})`, feed.outage && "Cut off ·"].filter(Boolean);
  document.title = [...marks, title, "· natsbus"].join(" ");
  if (!feed.ready) return;
  withdraw(waiting);
  const fresh = waiting.filter((need) => known && !known.has(need.key));
  known = new Set(waiting.map((need) => need.key));
  if (!fresh.length || permission() !== "granted") return;
  if (!gathered) setTimeout(notify, GATHER_MS);
  gathered = [...(gathered ?? []), ...fresh.map((need) => need.key)];
}

/** Close the notifications whose needs have been settled or erased. */
function withdraw(waiting) {
  const stands = (told) =>
    waiting.some(({ key, seq, body }) => key === told.key && (seq !== told.seq || body === told.body));
  for (const [notification, told] of raised) {
    if (told.some(stands)) continue;
    notification.close();
    raised.delete(notification);
  }
}

function notify() {
  const due = needs().filter(({ key }) => gathered.includes(key));
  gathered = null;
  if (!due.length) return;
  const [first] = due;
  const alone = due.length === 1;
  const lines = alone
    ? [first.summary.subject, first.body.slice(0, 200)]
    : due.slice(0, LINES).map(({ title, summary }) => `${title} · ${summary.subject}`);
  const options = { body: lines.join("\n"), tag: first.key, icon: "/static/icon.svg" };
  const notification = new Notification(alone ? first.title : `${due.length} things need you`, options);
  raised.set(notification, due);
  notification.onclick = () => {
    window.focus();
    location.hash = alone ? roomLink(first.summary.room) : "#/";
  };
}

/** A browser asks for this only after a press. */
export const offerNotifications = (then) =>
  permission() === "default" &&
  button("Notify me", () => Notification.requestPermission().then(then), { symbol: "bell" });
