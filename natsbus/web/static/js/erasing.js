// Erasing an entry, and taking erased text out of what the browser holds.

import { call, Refusal } from "./api.js";
import { complain, confirmed, dialog } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { allDrafts, draftOf, editDraft } from "./drafts.js";
import { feed } from "./feed.js";
import { iconButton, prose } from "./parts.js";
import { act } from "./problems.js";

export const REDACTED = "[redacted]";

const ownRedactions = new Map(); // by room, since the feed leaves archived rooms out
const checked = new Map(); // by draft and quoted entry: the room's `redactions` when that was last read

/** A number that changes whenever an entry of the room is redacted. */
export const redactions = (room) =>
  (feed.rooms.get(room)?.summary.redactions ?? 0) + (ownRedactions.get(room) ?? 0);

async function redact(room, seq) {
  const warning = "Its text and its files are erased for good. A marker stays in its place.";
  if (!(await confirmed(`Redact entry ${seq}?`, warning, "Redact"))) return;
  const { next } = await act("redact", { room, seq });
  ownRedactions.set(room, (ownRedactions.get(room) ?? 0) + 1);
  redraw();
  dialog(`Entry ${seq} is redacted`, h("p", prose(next)));
}

export const redactButton = (room, { seq }) =>
  feed.owner &&
  iconButton("bin", `Redact entry ${seq}`, () => redact(room, seq).catch((error) => complain(error, room)));

async function isErased(room, seq) {
  try {
    const [entry] = (await call("recap", { room, after: seq - 1, limit: 1 })).entries;
    return entry?.seq === seq && entry.redacted;
  } catch (error) {
    if (error.code === "room_not_found") return true;
    throw error;
  }
}

async function forgetIfErased(id, room, name, seq) {
  const key = `${id} ${seq}`;
  const state = feed.rooms.has(room) ? redactions(room) : "gone";
  if (checked.get(key) === state) return;
  checked.set(key, state);
  try {
    const erased = await isErased(room, seq);
    const quoted = draftOf(id)[name];
    if (!erased || quoted?.seq !== seq) return;
    editDraft(id, { [name]: { ...quoted, body: REDACTED, files: [], truncated: false } });
    redraw();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    checked.delete(key);
  }
}

/** A draft quotes the entry that it answers. The quote must go when that entry or its room is erased. */
export function forgetErasedQuotes() {
  for (const draft of allDrafts()) {
    for (const name of ["reply", "need"]) {
      if (draft[name]?.seq) forgetIfErased(draft.id, draft.room, name, draft[name].seq);
    }
  }
}
