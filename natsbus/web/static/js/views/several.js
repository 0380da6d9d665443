// Writing to several agents at once. Each gets the message in its own conversation.

import { Refusal } from "../api.js";
import { composer, mayDiscard } from "../composer.js";
import { h, redraw } from "../dom.js";
import { discardDraft, draftOf, editDraft, isBegun, isSending } from "../drafts.js";
import { listing } from "../format.js";

const ID = "several";

const recipients = () => draftOf(ID).to ?? [];

export const isWritingToSeveral = () => isBegun(ID) || recipients().length > 0;

/** Says whether the person went through with it. */
export async function stopWritingToSeveral() {
  const agreed = !isSending(ID) && (await mayDiscard(ID));
  if (agreed) discardDraft(ID);
  return agreed;
}

export function includeBox(name) {
  function onchange({ target }) {
    const others = recipients().filter((other) => other !== name);
    editDraft(ID, { to: target.checked ? [...others, name] : others });
    redraw();
  }
  const attributes = { type: "checkbox", "aria-label": `Include ${name}`, disabled: isSending(ID), onchange };
  return h("input", { ...attributes, checked: recipients().includes(name) });
}

function request({ text, to = [] }) {
  if (!to.length) throw new Refusal("invalid", "Tick the agents to write to.");
  return ["ask", { to, body: text, exact: true }];
}

/** The draft stays for those that it did not reach, and only for them. The rows are in the recipients' order. */
function check({ answers }) {
  const missed = answers.filter(({ room }) => !room);
  if (!missed.length) return;
  editDraft(ID, { to: recipients().filter((_, place) => !answers[place].room) });
  const causes = missed.map(({ to, status }) => `${to} (${status.replaceAll("_", " ")})`);
  throw new Refusal("conflict", `The others have it, but it did not reach ${listing(causes)}.`);
}

/** One that has left the directory has no row, so it is unticked here. */
function chosen(listed) {
  const gone = recipients().filter((name) => !listed.includes(name));
  return [
    h("span.aside", recipients().length ? `To ${listing(recipients())}` : "Nobody is ticked yet."),
    gone.map((name) => h("label.named.problem", includeBox(name), `${name} is no longer listed`)),
  ];
}

/** `listed` are the addresses of all agents. */
export const writeToSeveral = (listed, sent) =>
  composer({
    id: ID,
    subject: "To several agents",
    link: "#/agents",
    placeholder: "Write to the agents that you tick",
    label: "Send",
    attaches: true,
    tools: chosen(listed),
    request,
    check,
    done: ({ answers }) => `Sent to ${listing(answers.map(({ to }) => to))}. Their answers come under Rooms.`,
    sent,
  });
