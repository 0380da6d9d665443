// "Needs you": all that waits for the person, each with the means to answer it, and their unsent drafts.

import { offerNotifications } from "../alerts.js";
import { answers, needIcon, settledWithDrafts } from "../answers.js";
import { draftButtons } from "../composer.js";
import { heldAsk } from "../consent.js";
import { h, paint } from "../dom.js";
import { isBegun, unsentDrafts, wordsOf } from "../drafts.js";
import { byUrgency, feed, needs } from "../feed.js";
import { ago, count, number } from "../format.js";
import { icon, kindIcon } from "../icons.js";
import { roomLink } from "../links.js";
import { badge, empty, page, pending, prose, scroll } from "../parts.js";
import { isGuest, isLinked, senderOf, whyReadOnly } from "../people.js";
import { bodyText } from "../text.js";
import { noRooms } from "./rooms.js";

const SHOWN = 100;
const ADDRESSED = ["question", "blocked", "handed", "failed", "runner_paused"]; // their text is for the person

/** The entry that a need is about, where that asks the person nothing. */
function quote(need) {
  const lead = need.task_id || need.kind === "unanswered" ? "From" : "Last from";
  const from = need.sender && h("p.meta", `${lead} ${senderOf(need)}`);
  return h(".quote", from, bodyText(need.summary.room, need, { short: true }));
}

function text(need) {
  if (need.kind === "held") return heldAsk(need);
  return need.body && (ADDRESSED.includes(need.kind) ? bodyText(need.summary.room, need) : quote(need));
}

function card(need) {
  const { room, subject, kind } = need.summary;
  const link = need.seq ? roomLink(room, need.seq) : roomLink(room);
  const answer = answers(need);
  const written = answer instanceof HTMLFormElement;
  return h(
    `article.need.card.${need.kind}`,
    { "data-key": need.key },
    needIcon(need),
    h(
      "header",
      h(
        "h2",
        need.title,
        need.severity === "high" && badge("High", "bad"),
        need.severity === "low" && badge("Low"),
        need.settled && badge("No longer waiting"),
      ),
      h(
        "p.meta",
        h("a", { href: link, title: room }, kindIcon(kind), h("span.clip", subject)),
        need.task_id && h("a.to-board", { href: roomLink(room, "board", need.task_id) }, "Board"),
        ago(need.at),
      ),
    ),
    h(".need-body", text(need), written && answer),
    !written && answer,
  );
}

function draftRow({ id, room, subject, link, ...draft }) {
  return h(
    "article.item.draft",
    { "data-key": id },
    h(
      "div",
      h("p.clip", wordsOf(draft)),
      h("p.meta", icon("pencil"), h("a", { href: link ?? roomLink(room) }, subject)),
    ),
    h(".buttons", draftButtons(id)),
  );
}

/** The drafts that none of these cards shows. */
function otherDrafts(cards) {
  const shown = new Set(cards.map(({ key }) => key));
  const rows = unsentDrafts().filter(({ id }) => !shown.has(id));
  return rows.length && h("section.drafts", h("h2", "Your drafts"), h(".card.list", rows.map(draftRow)));
}

function calm() {
  const rooms = [...feed.rooms.values()].filter(({ summary }) => summary.state === "open");
  const text =
    isGuest() || isLinked()
      ? whyReadOnly()
      : "Questions, caps, finished work and stalled votes appear here as they happen.";
  const link = h("a.button", { href: "#/rooms" }, `See ${count(rooms.length, "open room")}`);
  return feed.rooms.size ? empty("check", "Nothing needs you", text, rooms.length && link) : noRooms();
}

export function needsView() {
  const node = scroll();
  let cards = [];

  function update() {
    if (!feed.ready) return paint(node, pending());
    const waiting = needs();
    const rooms = new Set(waiting.map((need) => need.summary.room)).size;
    const lead = waiting.length
      ? `${number(waiting.length)} waiting in ${count(rooms, "room")}`
      : "All clear";
    const listed = waiting.filter((need, place) => place < SHOWN || isBegun(need.key));
    cards = [...listed, ...settledWithDrafts(listed, cards)].sort(byUrgency);
    const rest =
      waiting.length > listed.length &&
      h("p.muted", `${number(waiting.length - listed.length)} more follow as you answer these.`);
    const locked = !feed.acts && h("p.foot-note", icon("lock"), h("span", prose(whyReadOnly())));
    const content = cards.length ? h(".stack", locked, cards.map(card), rest) : calm();
    paint(node, page("Needs you", lead, offerNotifications(update), content, otherDrafts(cards)));
  }
  return { node, update, title: () => "Needs you" };
}
