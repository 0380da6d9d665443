// A box to write in. It holds no state: each paint makes it anew from its draft.

import { confirmed, copy, toast } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { bytesOf, discardDraft, draftOf, editDraft, isBegun, retryKey, wordsOf } from "./drafts.js";
import { feed } from "./feed.js";
import { addFiles, attachButton, draftFiles } from "./files.js";
import { markOwnRead } from "./news.js";
import { button, select } from "./parts.js";
import { act, explained, problem } from "./problems.js";

const MODIFIER = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";

const sending = new Set(); // the ids of drafts
const problems = new Map();

/** Ask before typed text goes. Says whether it may. */
export const mayDiscard = async (id) =>
  !isBegun(id) || confirmed("Discard what you typed?", wordsOf(draftOf(id)).slice(0, 300), "Discard");

export function discardButton(id) {
  return button("Discard", async () => {
    if (await mayDiscard(id)) discardDraft(id);
    problems.delete(id);
    redraw();
  });
}

export const draftButtons = (id) => [
  button("Copy", () => copy(draftOf(id).text, "your draft")),
  discardButton(id),
];

/** A choice that belongs to a draft. The first option is the default. */
export function choice(id, name, label, options) {
  const current = draftOf(id)[name] ?? options[0][0];
  function onchange({ target }) {
    editDraft(id, { [name]: target.value });
    problems.delete(id);
    redraw();
  }
  return select({ "aria-label": label, disabled: sending.has(id), current, onchange }, options);
}

async function post(verb, args, files) {
  try {
    return await act(verb, args, files);
  } catch (error) {
    const suspect = error.code === "secret_detected";
    if (!suspect || !(await confirmed("Is this a secret?", error.message, "Post it anyway"))) throw error;
    return act(verb, { ...args, allow_secret: true }, files);
  }
}

async function send({ id, room, request, done, sent }) {
  const draft = draftOf(id);
  const [verb, args] = request({ ...draft, text: wordsOf(draft) });
  const key = retryKey(
    id,
    JSON.stringify([draft.text, draft.files, args.to, draft.reply?.seq, args.role, args.priority]),
  );
  sending.add(id);
  problems.delete(id);
  redraw();
  try {
    const result = await post(verb, { ...args, key }, await Promise.all(draft.files.map(bytesOf)));
    const seq = result.seq ?? result.task?.seq;
    if (draftOf(id).text === draft.text) discardDraft(id); // unless another tab has written on
    if (seq) markOwnRead(room, seq).then(redraw);
    if (done) toast(done);
    sent?.(result);
  } catch (error) {
    problems.set(id, problem(error, room));
  }
  sending.delete(id);
  redraw();
}

function outcome(id, blocked) {
  const failure = problems.get(id);
  if (blocked) return h("p.aside", blocked);
  if (failure?.lasts()) return h("p.problem", { role: "alert" }, explained(failure.error));
  return failure && h("p.aside", "Not sent yet.");
}

/**
 * `request(draft)` gives the verb and its arguments, and `tools` go beside the button. `need` is kept with the
 * draft, so that its card can outlive it, and so is `link` if the box is not in the room's first tab.
 * `blocked` says why nothing can be sent any more. With `attaches` it takes files.
 */
export function composer(options) {
  const { id, room, subject, link, need, placeholder, label, tools, blocked, held, attaches } = options;
  if (!feed.owner || (blocked && !isBegun(id) && !held)) return null;
  const busy = sending.has(id);

  function oninput({ target }) {
    const wasBegun = isBegun(id);
    editDraft(id, { text: target.value, room, subject, need, link });
    if (problems.delete(id) || wasBegun !== isBegun(id)) redraw();
  }

  function add(files) {
    if (sending.has(id)) return;
    editDraft(id, { room, subject, need, link });
    problems.delete(id);
    addFiles(id, files);
  }

  function takeFiles(event, { files }) {
    if (!attaches || !files.length) return;
    event.preventDefault();
    add([...files]);
  }

  function onkeydown({ key, ctrlKey, metaKey, target }) {
    if (key === "Enter" && (ctrlKey || metaKey)) target.form.requestSubmit();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!sending.has(id) && !blocked && isBegun(id)) send(options);
  }

  const box = h("textarea", {
    rows: 1,
    placeholder,
    "aria-label": placeholder,
    required: !isBegun(id),
    readonly: busy,
    current: draftOf(id).text,
    oninput,
    onpaste: (event) => !event.clipboardData.getData("text") && takeFiles(event, event.clipboardData),
    ondrop: (event) => takeFiles(event, event.dataTransfer),
    onkeydown,
  });
  const submit = h("button.button.primary", { title: `${MODIFIER}+Enter`, "aria-busy": `${busy}` }, label);
  const bar = blocked
    ? [h("span.hint"), draftButtons(id)]
    : [attaches && attachButton(add), tools, h("span.hint", `${MODIFIER}+Enter`), submit];
  return h("form.composer", { onsubmit }, box, draftFiles(id), outcome(id, blocked), h(".composer-bar", bar));
}
