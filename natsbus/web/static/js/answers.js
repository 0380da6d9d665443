// The means to answer a need, wherever it is shown: in the list, in its room or on the board.

import { accept, carryOn, drop, extend, forceClose, prune, resume, retry, turnDown, wake } from "./actions.js";
import { choice, composer, discardButton } from "./composer.js";
import { decisions } from "./consent.js";
import { h } from "./dom.js";
import { isBegun, unsentDrafts } from "./drafts.js";
import { withoutErased } from "./erasing.js";
import { feed, hasEnded } from "./feed.js";
import { icon } from "./icons.js";
import { reassign } from "./reassign.js";

const LOOKS = {
  question: ["question", "accent"],
  held: ["lock", "accent"],
  blocked: ["machine", "warn"],
  handed: ["task", "good"],
  failed: ["warning", "bad"],
  runner_paused: ["pause", "warn"],
  stuck: ["warning", "bad"],
  cap_reached: ["gauge", "bad"],
  soft_cap: ["gauge", "warn"],
  ballot: ["ballot", "info"],
  paused: ["pause", "warn"],
  unanswered: ["question", "warn"],
  stale: ["moon", "plain"],
};

export function needIcon({ kind, settled }) {
  const [symbol, tone] = LOOKS[kind] ?? ["info", "plain"];
  return h(`span.need-icon.${settled ? "plain" : tone}`, icon(symbol));
}

/** The answers that take no words. */
export function presses(need) {
  const { kind, key, motion, task_id, summary } = need;
  const { room } = summary;
  const buttons = {
    held: () => decisions(need),
    handed: () => [accept(room, task_id, key)],
    failed: () => [retry(room, task_id, key), drop(room, task_id)],
    runner_paused: () => [resume(need.sender, "primary")],
    stuck: () => [reassign(room, task_id, "primary"), drop(room, task_id)],
    cap_reached: () => [extend(summary, "primary"), forceClose(room)],
    soft_cap: () => [carryOn(need)],
    ballot: () => [
      motion === "close" ? forceClose(room, "primary") : extend(summary, "primary"),
      turnDown(room, motion),
    ],
    paused: () => [wake(room, "primary")],
    unanswered: () => [summary.kind === "conversation" && forceClose(room)],
    stale: () => [prune(room, need.members)],
  };
  return (buttons[kind]?.() ?? []).filter(Boolean);
}

/**
 * The needs that wait no longer, and whose cards must stay: those with a draft, and the one whose box has the
 * focus. `earlier` is what the last paint showed.
 */
export function settledWithDrafts(waiting, earlier) {
  const focused = document.activeElement.closest("textarea")?.closest("article")?.dataset.key;
  const drafted = unsentDrafts().flatMap(({ need }) => need ?? []);
  const shown = earlier.filter((need) => need.key === focused || isBegun(need.key));
  const kept = [...drafted, ...shown.map(needToKeep)];
  const byKey = new Map(
    kept.map((need) => [need.key, { ...need, settled: true, held: need.key === focused }]),
  );
  for (const { key } of waiting) byKey.delete(key);
  return [...byKey.values()].map((need) => withoutErased(need.summary.room, need));
}

function whyBlocked({ settled, task_id, summary: { room } }) {
  const now = feed.rooms.get(room)?.summary;
  if (!settled) return "";
  if (!now || hasEnded(now)) return "The room has ended, so this cannot be sent.";
  return task_id ? `${task_id} was dealt with elsewhere, so this cannot be sent.` : "";
}

/**
 * What a draft keeps of its need.
 * A failure's text is left out: it joins two entries, and either may be erased.
 */
export function needToKeep({ summary: { room, subject, kind }, failure, html, held, ...need }) {
  return { ...need, body: need.kind === "failed" ? "" : need.body, summary: { room, subject, kind } };
}

/** `look` changes the options of the box. */
export function answers(need, look = {}) {
  const { key: id, kind, seq, sender, task_id, part, settled, held } = need;
  const { room, subject } = need.summary;
  const say = ({ text, to }) => ["say", { room, body: text, to, reply_to: seq }];
  const reply = ({ text }) => ["task", { room, body: text, reply_to: task_id }];
  const words = {
    question: { placeholder: `Answer ${sender}`, label: "Answer", request: say },
    handed: { placeholder: `Reply to ${sender}`, label: "Reply", request: reply },
    failed: { placeholder: "Say what to do differently", label: "Reply", request: reply },
    unanswered: { placeholder: "Follow it up", label: "Send", request: say },
    soft_cap: { placeholder: "Steer them", label: "Send", request: say },
  }[kind];
  if (!words) return feed.acts && h(".buttons", presses(need));
  const recipients = [
    ["", "To everyone"],
    [sender, `To ${sender} only`],
  ];
  return composer({
    ...words,
    id,
    room,
    subject,
    need: needToKeep(need),
    tools: [
      part && !settled && kind === "handed" && h("span.aside", `A reply lets ${part} go on. Accept ends the part.`),
      kind === "question" && choice(id, "to", "Recipient", recipients),
      settled ? isBegun(id) && discardButton(id) : presses(need),
    ],
    blocked: whyBlocked(need),
    held,
    attaches: true,
    done: () => "Sent.",
    sent: () => document.activeElement.closest("article .composer") && document.activeElement.blur(),
    ...look,
  });
}
