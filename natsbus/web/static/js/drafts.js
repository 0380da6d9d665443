// What the person has typed and chosen, and not sent. The boxes only show what is kept here.
//
// A draft is `{ text, files, subject, link, room?, to?, reply?, role?, priority?, need?, attempt? }`. Its id is `ROOM/say`,
// `ROOM/task`, `ROOM/backlog`, `@AGENT`, or the key of the need that it answers. `link` leads to its box.

import { Refusal } from "./api.js";
import { stored } from "./stored.js";

const drafts = stored("draft");

// A file's bytes are too large for that storage, so the browser's cache storage has them under the file's id.
const shelf = () => caches.open("draft-files");
const address = (file) => `/draft-files/${file.id}`;
const forget = (file) => shelf().then((cache) => cache.delete(address(file)));

export const draftOf = (id) => ({ text: "", files: [], ...drafts.get(id) });

export const editDraft = (id, change) => drafts.set(id, { ...draftOf(id), ...change });

export function discardDraft(id) {
  draftOf(id).files.forEach(forget);
  drafts.set(id, undefined);
}

export const isBegun = (id) => draftOf(id).text.trim() !== "" || draftOf(id).files.length > 0;

/** Its text, or else the names of its files. */
export const wordsOf = ({ text, files }) => (text.trim() ? text : files.map(({ name }) => name).join(", "));

export const allDrafts = () => drafts.ids().map((id) => ({ id, ...draftOf(id) }));

export const unsentDrafts = () => allDrafts().filter(({ id }) => isBegun(id));

export async function attach(id, blob) {
  const file = { id: crypto.randomUUID(), name: blob.name, size: blob.size };
  await (await shelf()).put(address(file), new Response(blob));
  editDraft(id, { files: [...draftOf(id).files, file] });
}

export function detach(id, file) {
  editDraft(id, { files: draftOf(id).files.filter((other) => other.id !== file.id) });
  forget(file);
}

export async function bytesOf(file) {
  const kept = await (await shelf()).match(address(file));
  if (kept) return new File([await kept.blob()], file.name);
  throw new Refusal("invalid", `The browser no longer has ${file.name}. Attach it again.`);
}

/** An answer that was begun in the room's own box is the draft of that question's card too. */
export function draftIdFor({ key, kind, seq, summary: { room } }) {
  const inRoom = kind === "question" && draftOf(`${room}/say`).reply?.seq === seq && !isBegun(key);
  return inRoom ? `${room}/say` : key;
}

/** The retry key for sending a draft. It stays while `content` does, so a second try is stored once. */
export function retryKey(id, content) {
  const { attempt } = draftOf(id);
  if (attempt?.content === content) return attempt.key;
  const key = crypto.randomUUID();
  editDraft(id, { attempt: { content, key } });
  return key;
}
