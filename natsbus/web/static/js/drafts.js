// What the person has typed and chosen, and not sent. The boxes only show what is kept here.
//
// A draft alone holds its text, its files, its recipient and what it replies to, and none of them ever passes to
// another draft. It is `{ text, files, subject, link, room?, to?, reply?, role?, priority?, need?, inRoom?,
// attempt? }`. Its id says where it goes: `ROOM/say`, `ROOM/task`, `ROOM/backlog`, `@AGENT`, `several`, or
// the key of the need that it answers. `link` leads to its box, and `inRoom` puts an answer into its room's box.

import { Refusal } from "./api.js";
import { stored } from "./stored.js";

const drafts = stored("draft");
const sending = new Set(); // the ids of drafts

// A file's bytes are too large for that storage, so the browser's cache storage has them under the file's id.
const cache = () => caches.open("draft-files");
const address = (file) => `/draft-files/${file.id}`;
const saving = new Map(); // by file id: a promise that its bytes have been saved, or have failed to

async function forget(file) {
  await saving.get(file.id);
  (await cache()).delete(address(file));
}

export const draftOf = (id) => ({ text: "", files: [], ...drafts.get(id) });

export const editDraft = (id, change) => drafts.set(id, { ...draftOf(id), ...change });

export function discardDraft(id) {
  draftOf(id).files.forEach(forget);
  drafts.set(id, undefined);
}

export const isBegun = (id) => draftOf(id).text.trim() !== "" || draftOf(id).files.length > 0;

/** While this holds, what is on its way cannot be taken back, so no box offers to change it. */
export const isSending = (id) => sending.has(id);

export const isSaving = (file) => saving.has(file.id);

/** Its text, or else the names of its files. */
export const wordsOf = ({ text, files }) => (text.trim() ? text : files.map(({ name }) => name).join(", "));

export const allDrafts = () => drafts.ids().map((id) => ({ id, ...draftOf(id) }));

export const unsentDrafts = () => allDrafts().filter(({ id }) => isBegun(id));

/** The file is part of the draft at once, and a send waits for its bytes. Says whether they were saved. */
export function attach(id, blob) {
  const file = { id: crypto.randomUUID(), name: blob.name, size: blob.size };
  editDraft(id, { files: [...draftOf(id).files, file] });
  const saved = cache()
    .then((files) => files.put(address(file), new Response(blob)))
    .then(
      () => true,
      () => (detach(id, file), false),
    )
    .finally(() => saving.delete(file.id));
  saving.set(file.id, saved);
  return saved;
}

export function detach(id, file) {
  editDraft(id, { files: draftOf(id).files.filter((other) => other.id !== file.id) });
  forget(file);
}

async function bytesOf(file) {
  await saving.get(file.id);
  const kept = await (await cache()).match(address(file));
  if (kept) return new File([await kept.blob()], file.name);
  throw new Refusal("invalid", `The browser does not have ${file.name}. Attach it again.`);
}

/** The retry key for sending a draft. It stays while the draft does, so a second try is stored once. */
function retryKey(id) {
  const { text, files, to, reply, role, priority, attempt } = draftOf(id);
  const content = JSON.stringify([text, files, to, reply?.seq, role, priority]);
  if (attempt?.content === content) return attempt.key;
  const key = crypto.randomUUID();
  editDraft(id, { attempt: { content, key } });
  return key;
}

/** Take what was sent out of its draft. What came meanwhile stays, with its recipient, for the next send. */
function removeSent(id, sent) {
  for (const file of sent.files) detach(id, file);
  if (draftOf(id).text === sent.text) editDraft(id, { text: "" }); // unless another tab has written on
  if (!isBegun(id) && draftOf(id).reply?.seq === sent.reply?.seq) discardDraft(id);
}

/** Send a draft as it is at this moment, through `post(draft, key, files)`. Gives the result. */
export async function sendDraft(id, post) {
  const draft = draftOf(id);
  const key = retryKey(id);
  sending.add(id);
  try {
    const files = await Promise.all(draft.files.map(bytesOf));
    const result = await post({ ...draft, text: wordsOf(draft) }, key, files);
    removeSent(id, draft);
    return result;
  } finally {
    sending.delete(id);
  }
}

addEventListener("beforeunload", (event) => saving.size && event.preventDefault());
