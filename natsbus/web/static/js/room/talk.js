// A room's first tab: the transcript, what needs the person here, and the box to post from.

import { answers, needIcon, needToKeep, presses } from "../answers.js";
import { choice, composer } from "../composer.js";
import { copy } from "../dialogs.js";
import { h, paint, redraw } from "../dom.js";
import { allDrafts, discardDraft, draftOf, editDraft, isBegun, isSending } from "../drafts.js";
import { withoutErased } from "../erasing.js";
import { feed, hasEnded, needs } from "../feed.js";
import { icon } from "../icons.js";
import { roomLink } from "../links.js";
import { button, empty, iconButton, prose } from "../parts.js";
import { whyReadOnly } from "../people.js";
import { firstWords, gist } from "./entry.js";
import { transcript } from "./transcript.js";

const NEEDS_SHOWN = 2;

function silence({ room, team }) {
  if (team) {
    const link = (tab, label) => h("a.button", { href: roomLink(room, tab) }, label);
    const links = h(".buttons", link("roles", "See the roles"), link("board", "Go to the board"));
    return empty("team", "No work yet", "Start an agent for each role, then give the team a task.", links);
  }
  const text = `Tell an agent to join \`${room}\`, or post the first message yourself.`;
  return empty(
    "chat",
    "Nothing said yet",
    text,
    button("Copy the id", () => copy(room, "the id"), { symbol: "copy" }),
  );
}

/** One who has left stays chosen, so that the post is refused. */
function recipients({ members }, { to = "" }) {
  const names = members.map(({ name }) => name);
  return [...new Set(["", ...names, to])].map((name) => [name, `To ${name || "everyone"}`]);
}

/** The box shows either the room's own draft or that of one question, which is the one on the question's card. */
export function talkTab(room) {
  const id = `${room}/say`;
  const log = transcript(room, replyTo);
  const foot = h(".room-foot");
  const waiting = () => needs([feed.rooms.get(room)].filter(Boolean));
  const answering = () => allDrafts().find((draft) => draft.inRoom && draft.room === room);

  function putAnswerAway() {
    const answer = answering();
    if (answer && isBegun(answer.id)) editDraft(answer.id, { inRoom: false });
    else if (answer) discardDraft(answer.id);
  }

  function focusBox() {
    redraw();
    foot.querySelector("textarea")?.focus();
  }

  /** `entry` may be a question's need. */
  function replyTo(entry) {
    const { seq, sender, by } = entry;
    const question = waiting().find((need) => need.kind === "question" && need.seq === seq);
    putAnswerAway();
    if (question) {
      const { subject } = question.summary;
      editDraft(question.key, { room, subject, need: needToKeep(question), inRoom: true });
    } else editDraft(id, { room, reply: { seq, sender, by, body: firstWords(entry) } });
    focusBox();
  }

  function stopReplying() {
    if (answering()) putAnswerAway();
    else editDraft(id, { reply: undefined });
    focusBox();
  }

  function needRow(need) {
    const asks = need.kind === "question";
    const chosen = answering()?.id === need.key;
    const look = { tone: "primary", symbol: isBegun(need.key) && "pencil" };
    const answer = asks && feed.acts && !chosen && button("Answer", () => replyTo(need), look);
    const link = (href, label) => h("a.button", { href }, label);
    const board = ["handed", "failed"].includes(need.kind) && link(roomLink(room, "board"), "See the board");
    // This row has no room for the text of a held ask, or for what accepting a part means.
    const buttons = need.kind === "held" ? link("#/", "Read and decide") : !need.part && presses(need);
    return h(
      ".strip-row",
      { "data-key": need.key },
      needIcon(need),
      h("span.clip", need.title, asks && h("span.muted", " ", firstWords(need))),
      h(".buttons", answer, board, buttons),
    );
  }

  function replying(draft, entry) {
    const cancel = !isSending(draft) && iconButton("cross", "Do not reply", stopReplying);
    return h(".replying", icon("reply"), gist(withoutErased(room, entry)), cancel);
  }

  function answerBox(answer) {
    const need = waiting().find(({ key }) => key === answer.id) ?? { ...answer.need, settled: feed.ready };
    function sent() {
      log.toEnd();
      // Words that are typed on must not join a draft that has only just come back into the box.
      if (!isBegun(id)) focusBox();
    }
    const form = answers({ ...need, held: true }, { label: "Post", done: null, sent });
    const kept = isBegun(id) && h("p.aside", "Your draft for the room comes back after this.");
    return form && [replying(answer.id, need), form, kept];
  }

  function roomBox(status) {
    const draft = draftOf(id);
    const form = composer({
      id,
      room,
      subject: status.subject,
      placeholder: "Write to the room",
      label: "Post",
      attaches: true,
      tools: choice(id, "to", "Recipient", recipients(status, draft)),
      blocked: hasEnded(status) && "Your draft cannot be sent any more.",
      request: ({ text, to, reply }) => ["say", { room, body: text, to, reply_to: reply?.seq }],
      sent: log.toEnd,
    });
    return form && [draft.reply && replying(id, draft.reply), form];
  }

  /** An empty answer to a question that waits no longer goes, but not from under the person's hands. */
  function box(status) {
    const answer = answering();
    const isWanted = () => isBegun(answer.id) || waiting().some(({ key }) => key === answer.id);
    if (answer && feed.ready && !isWanted() && !foot.contains(document.activeElement)) putAnswerAway();
    return answering() ? answerBox(answer) : roomBox(status);
  }

  function update(status) {
    const all = waiting();
    const rest =
      all.length > NEEDS_SHOWN && h("a", { href: "#/" }, `${all.length - NEEDS_SHOWN} more in Needs you`);
    const ended = hasEnded(status) && `This room is ${status.state}. ${status.reason}`;
    const locked = ended || (!feed.acts && h("span", prose(whyReadOnly())));
    log.resizing(() =>
      paint(
        foot,
        h(".strip", all.slice(0, NEEDS_SHOWN).map(needRow), rest),
        locked && h("p.foot-note", icon("lock"), locked),
        box(status),
      ),
    );
    log.update(status, silence(status));
  }

  function go(seq, query, place) {
    if (place.transcript) log.restore(place.transcript);
    else if (seq) log.toEntry(Number(seq), query.getAll("mark"));
  }

  foot.addEventListener("beforeinput", log.heed);
  foot.addEventListener("input", log.pin, { capture: true });
  return { node: h(".talk", log.node, foot), update, go, place: () => ({ transcript: log.place() }) };
}
