// Erasing an entry, and taking erased text out of what the browser holds.

import { call, Refusal } from "./api.js";
import { complain, confirmed, dialog } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { allDrafts, editDraft } from "./drafts.js";
import { feed, isGone, summaryOf } from "./feed.js";
import { iconButton, prose } from "./parts.js";
import { mayRedact } from "./people.js";
import { act } from "./problems.js";

const REDACTED = "[redacted]";

const ownRedactions = new Map(); // by room, since the feed may take seconds to begin watching an archived one
const checked = new Map(); // by room and seq: the room's `erasures` when the entry was last read
const erased = new Set(); // of the same keys

/** A value that changes whenever an entry of the room is redacted, and when the room goes. */
export const erasures = (room) =>
  isGone(room) ? "gone" : (summaryOf(room)?.redactions ?? 0) + (ownRedactions.get(room) ?? 0);

async function redact(room, seq) {
  const warning = "Its text and its files are erased for good. A marker stays in its place.";
  if (!(await confirmed(`Redact entry ${seq}?`, warning, "Redact"))) return;
  const { next } = await act("redact", { room, seq });
  ownRedactions.set(room, (ownRedactions.get(room) ?? 0) + 1);
  redraw();
  dialog(`Entry ${seq} is redacted`, h("p", prose(next)));
}

export function redactButton(room, entry) {
  const press = () => redact(room, entry.seq).catch((error) => complain(error, room));
  return mayRedact(entry) && iconButton("bin", `Redact entry ${entry.seq}`, press);
}

async function check(room, seq, key) {
  try {
    const [entry] = (await call("recap", { room, after: seq - 1, limit: 1 })).entries;
    if (entry?.seq !== seq || !entry.redacted) return;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.code !== "room_not_found") return checked.delete(key);
  }
  erased.add(key);
  redraw();
}

/** Whether an entry is known to be erased. If that may have changed, it asks, and has the page painted again. */
export function isErased(room, seq) {
  const [key, state] = [`${room} ${seq}`, erasures(room)];
  if (state && checked.get(key) !== state && !erased.has(key) && !feed.outage) {
    checked.set(key, state);
    check(room, seq, key);
  }
  return erased.has(key);
}

/** A copy of an entry or a need, which the browser has kept, as it may be shown now. */
export function withoutErased(room, kept) {
  if (!kept.seq || kept.body === REDACTED || !isErased(room, kept.seq)) return kept;
  return { ...kept, body: REDACTED, html: undefined, files: [], truncated: false };
}

/** A draft quotes the entry that it answers, and a dialog may show an entry's source. */
export function forgetErased() {
  for (const draft of allDrafts()) {
    for (const name of ["reply", "need"]) {
      const quote = draft[name] && withoutErased(draft.room, draft[name]);
      if (quote !== draft[name]) editDraft(draft.id, { [name]: quote });
    }
  }
  const source = document.querySelector(".source");
  if (source && isErased(source.dataset.room, Number(source.dataset.seq))) source.closest("dialog").close();
}
