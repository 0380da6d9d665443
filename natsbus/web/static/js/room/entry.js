// One entry of a transcript. How it looks follows from what is proved, never from what its sender wrote.

import { h, markdown } from "../dom.js";
import { redactButton } from "../erasing.js";
import { feed } from "../feed.js";
import { clock, count, dollars, duration, listing } from "../format.js";
import { icon } from "../icons.js";
import { roomLink } from "../links.js";
import { author, avatar, badge, iconButton } from "../parts.js";
import { addressee, isAlone, isOwnMachine, nameOf } from "../people.js";
import { bodyText, showSource } from "../text.js";

const READERS = 4;
const GIST_CHARS = 160;

const SIGNALS = {
  waiting_user: ["Asks you", "accent"],
  withdraw: ["Withdraws its question", "plain"],
  answer: ["Answer", "plain"],
  fold: ["Nothing to add", "plain"],
  blocker_real_work: ["Blocked", "warn"],
};
const TASKS = {
  request: "Task",
  handoff: "Handoff",
  reply: "Answer",
  backlog: "Backlog item",
  delegate: "Part",
  result: "Result",
};
// A symbol, the deed, and the body that would only repeat it.
const NOTICES = {
  paused: ["pause", "paused the room", "Paused."],
  woken: ["play", "woke the room", "Awake again."],
  closed: ["stop"],
  extended: ["plus"],
  reopened: ["play"],
  lost: ["warning"],
  dropped: ["cross"],
  reassigned: ["task"],
  assigned: ["team"],
  stuck: ["warning"],
  retried: ["play"],
  run_stopped: ["stop"],
};

/** The `type` to search for, given a label that the transcript shows. */
export function typeLabelled(label) {
  const labels = [...Object.entries(SIGNALS).map(([type, [text]]) => [type, text]), ...Object.entries(TASKS)];
  const [type] = labels.find(([, text]) => text.toLowerCase() === label.toLowerCase()) ?? [];
  return type;
}

function runFacts({ seconds = 0, tokens, cost }) {
  const facts = [duration(seconds), tokens && count(tokens, "token"), cost && dollars(cost)];
  return h("span.muted", facts.filter(Boolean).join(" · "));
}

/** Only a runner's report has `run`, so no label can pose as a failure. */
function labels({ kind, type, seq, reply_to, severity, human, by, machine, run, withheld }) {
  if (run?.status === "failed")
    return [badge(kind === "task" ? `t${reply_to} failed` : "Run failed", "bad"), runFacts(run)];
  const asksAnother = type === "waiting_user" && !isAlone() && !isOwnMachine(machine);
  return [
    by && badge("Person", "solid"),
    human && !by && badge("Relays its user", "warn"),
    kind === "message" && type && h("span.label", type),
    kind === "signal" && badge(...(asksAnother ? ["Asks its user"] : (SIGNALS[type] ?? [type]))),
    severity === "high" && badge("High", "bad"),
    kind === "task" &&
      badge(`${TASKS[type] ?? type} ${type === "result" ? `of t${reply_to}` : `t${seq}`}`, "good"),
    kind === "held" && badge("Held for consent", "warn"),
    withheld.length && badge(`Not delivered to ${listing(withheld)}`, "warn"),
    kind === "packet" && badge("Packet", "info"),
    run && runFacts(run),
  ];
}

/** The start of a body, without the Markdown's marks. */
export const firstWords = (item) => markdown(item).textContent.slice(0, GIST_CHARS);

/** Who wrote an entry, and its start on one line. */
export const gist = (entry) => [author(entry), h("span.clip", firstWords(entry))];

/** An answer that named no entry still responds to its question. */
export const repliesTo = ({ reply_to, question }) => reply_to || question;

export function replyLink(room, seq, original) {
  return h(
    "a.reply-link",
    { href: roomLink(room, seq), title: `In reply to entry ${seq}` },
    icon("reply"),
    original ? gist(original) : `Entry ${seq}`,
  );
}

const place = (room, entry) =>
  h("a.place-link", { href: roomLink(room, entry.seq) }, clock(entry.at), h("span", ` · #${entry.seq}`));

/** A vote or a change of state takes one line. */
function happening(room, entry) {
  const voted = entry.kind === "vote" && `votes to ${entry.type}`;
  const [symbol, deed, usual] = NOTICES[entry.type] ?? ["info"];
  const reason = entry.body && entry.body !== usual && [" · ", h("bdi.muted", entry.body)];
  return [
    h("span.event-icon", icon(voted ? "ballot" : symbol)),
    h(
      "p",
      h("span", author(entry), " ", voted || deed, reason),
      h("span.tools", reason && !entry.redacted && redactButton(room, entry), place(room, entry)),
    ),
  ];
}

function post(room, entry, original, reply) {
  const { sender, by, machine, to, asked, body, redacted } = entry;
  const reply_to = repliesTo(entry);
  const hasText = body && !redacted;
  return [
    avatar(sender, by),
    h(
      ".post",
      h(
        "header",
        h("strong", nameOf(entry)),
        machine && h("span.machine.muted", `on ${machine}`),
        labels(entry),
        (to || asked.length) && h("span.muted", `→ ${to ? addressee(to) : listing(asked)}`),
        h(
          ".tools",
          hasText && redactButton(room, entry),
          hasText && iconButton("code", `Source of entry ${entry.seq}`, () => showSource(room, entry)),
          feed.acts && iconButton("reply", `Reply to entry ${entry.seq}`, () => reply(entry)),
          place(room, entry),
        ),
      ),
      reply_to && replyLink(room, reply_to, original),
      body && bodyText(room, entry),
    ),
  ];
}

function voice({ by, human, kind, type }) {
  if (by) return "person";
  if (human) return "relayed";
  return kind === "signal" && type === "waiting_user" ? "asking" : "agent";
}

/** The line under an entry that names the members who have read up to it. */
export function readersLine(members = []) {
  const names = members.slice(0, READERS).map(({ name }) => name);
  const others = members.length > READERS ? ` and ${count(members.length - READERS, "other")}` : "";
  return names.length && [icon("eye"), `${names.join(", ")}${others} read to here`];
}

/** `original` is the entry that it replies to, where that is loaded. */
export function entryNode(room, entry, original, reply) {
  const brief = ["vote", "notice"].includes(entry.kind) || (entry.kind === "task" && entry.type in NOTICES);
  const content = brief ? happening(room, entry) : post(room, entry, original, reply);
  return h(
    `li.entry.${brief ? "event" : voice(entry)}`,
    { "data-seq": entry.seq, "data-redacted": entry.redacted, "data-held": entry.kind === "held" },
    content,
    h(".readers"),
  );
}
