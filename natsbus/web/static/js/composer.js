// A box to write in. It holds no state: each paint makes it anew from its draft.

import { confirmed, copy, toast } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { discardDraft, draftOf, editDraft, isBegun, isSending, sendDraft, wordsOf } from "./drafts.js";
import { feed } from "./feed.js";
import { addFiles, attachButton, draftFiles } from "./files.js";
import { button, select } from "./parts.js";
import { act, explained, problem } from "./problems.js";

const MODIFIER = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";

const problems = new Map(); // by draft

/** Ask before typed text goes. Says whether it may. */
export const mayDiscard = async (id) =>
  !isBegun(id) || confirmed("Discard what you typed?", wordsOf(draftOf(id)).slice(0, 300), "Discard");

export function discardButton(id) {
  async function discard() {
    if (await mayDiscard(id)) discardDraft(id);
    problems.delete(id);
    redraw();
  }
  return button("Discard", discard, { disabled: isSending(id) });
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
  return select({ "aria-label": label, disabled: isSending(id), current, onchange }, options);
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

async function send({ id, room, request, check, done, sent }) {
  const outcome = sendDraft(id, async (draft, key, files) => {
    const [verb, args] = request(draft);
    const result = await post(verb, { ...args, key }, files);
    check?.(result);
    return result;
  });
  problems.delete(id);
  redraw();
  try {
    const result = await outcome;
    if (isBegun(id)) toast("Sent. What you added meanwhile is still a draft.");
    else if (done) toast(done(result));
    sent?.(result);
  } catch (error) {
    problems.set(id, problem(error, room ?? error.room));
  }
  redraw();
}

function trouble({ id, blocked, remedy }) {
  const failure = problems.get(id);
  if (blocked) return h("p.aside", blocked);
  if (!failure?.lasts()) return failure && h("p.aside", "Not sent yet.");
  return h("p.problem", { role: "alert" }, explained(failure.error), " ", remedy?.(failure.error));
}

/**
 * `request(draft)` gives the verb and its arguments, and `done(result)` a line about the outcome.
 * `check(result)` throws if the draft must stay although the call was not refused.
 * `tools` go beside the button, and `remedy(error)` gives the button that a refusal names, if the view has none.
 * `need` is kept with the draft, so that its card can outlive it. So is `link`, if the box is not in the room's
 * first tab. `blocked` says why nothing can be sent any more. With `attaches` it takes files.
 */
export function composer(options) {
  const { id, room, subject, link, need, placeholder, label, tools, blocked, held, attaches } = options;
  if (!feed.acts || (blocked && !isBegun(id) && !held)) return null;
  const busy = isSending(id);

  function oninput({ target }) {
    const wasBegun = isBegun(id);
    editDraft(id, { text: target.value, room, subject, need, link });
    if (problems.delete(id) || wasBegun !== isBegun(id)) redraw();
  }

  function add(files) {
    editDraft(id, { room, subject, need, link });
    problems.delete(id);
    addFiles(id, files);
  }

  function onpaste(event) {
    const { clipboardData } = event;
    if (!attaches || !clipboardData.files.length || clipboardData.getData("text")) return;
    event.preventDefault();
    add([...clipboardData.files]);
  }

  function onkeydown({ key, ctrlKey, metaKey, repeat, target }) {
    if (key === "Enter" && (ctrlKey || metaKey) && !repeat) target.form.requestSubmit();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!isSending(id) && !blocked && isBegun(id)) send(options);
  }

  const box = h("textarea", {
    rows: 1,
    placeholder,
    "aria-label": placeholder,
    required: !isBegun(id),
    readonly: busy,
    current: draftOf(id).text,
    oninput,
    onpaste,
    onkeydown,
  });
  const submit = h("button.button.primary", { title: `${MODIFIER}+Enter`, "aria-busy": `${busy}` }, label);
  const bar = blocked
    ? [h("span.hint"), draftButtons(id)]
    : [attaches && attachButton(add), tools, h("span.hint", `${MODIFIER}+Enter`), submit];
  // The key gives each draft its own element, so neither the caret nor Undo carries words into another.
  const attributes = { onsubmit, "data-key": `draft ${id}` };
  return h("form.composer", attributes, box, draftFiles(id), trouble(options), h(".composer-bar", bar));
}
