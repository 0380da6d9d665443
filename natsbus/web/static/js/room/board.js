// A team's tasks, their parts, and the chain of handoffs that led to one of them.

import { drop } from "../actions.js";
import { answers, settledWithDrafts } from "../answers.js";
import { call } from "../api.js";
import { choice, composer } from "../composer.js";
import { h } from "../dom.js";
import { hasEnded, keyOf } from "../feed.js";
import { ago, number } from "../format.js";
import { icon } from "../icons.js";
import { roomLink } from "../links.js";
import { avatar, badge } from "../parts.js";
import { addressee, isOwnTask, mayMove, senderOf } from "../people.js";
import { reassign } from "../reassign.js";
import { bodyText } from "../text.js";
import { panel } from "./panel.js";
import { pictures } from "./picture.js";
import { holding, statusBadge } from "./tasks.js";

/** A task that was handed to the person or has failed, as the need that Needs you shows for it. */
function asNeed(status, task) {
  const { id, sender, part, failure } = task;
  const deed = part ? `asks about part ${part}` : "handed you work";
  const need = {
    ...task,
    kind: failure ? "failed" : "handed",
    title: failure ? `${id} failed` : `${sender} ${deed} (${id})`,
    task_id: id,
    severity: "",
    summary: status,
  };
  return { ...need, key: keyOf(status.room, need) };
}

function card(status, task) {
  const { room } = status;
  const { id, part, part_of, waits_for, stuck } = task;
  const open = !hasEnded(status);
  const origin = part_of
    ? `${part && part !== id ? `${part}, a part` : "Part"} of ${part_of}`
    : `From ${senderOf(task)}`;
  const movable = ["pending", "working"].includes(task.status);
  return h(
    `article.task.card${open && stuck ? ".stuck" : ""}`,
    { "data-key": id },
    h("p.meta", chainLink(room, id), h("span", origin), statusBadge(status, task)),
    bodyText(room, task, { short: true }),
    open &&
      waits_for.length &&
      h(
        "p.meta",
        "Waits for",
        waits_for.map((other) => chainLink(room, other)),
      ),
    open && stuck && h("p.problem.sentence", stuck),
    h(
      "footer.spread",
      h("p.meta", holding(status, task)),
      open && mayMove(task) && h(".buttons", movable && reassign(room, id, "quiet"), drop(room, id, "quiet")),
    ),
  );
}

function handedCard(status, need) {
  const { room } = status;
  const ended = hasEnded(status);
  return h(
    "article.task.card",
    { "data-key": need.key },
    h(
      "p.meta",
      chainLink(room, need.task_id),
      ago(need.at),
      need.settled ? badge("No longer waiting") : statusBadge(status, need),
    ),
    bodyText(room, need, { short: true }),
    need.failure && h("p.problem.reason", need.failure),
    !need.failure &&
      h("footer.spread", h("span.muted", `${need.sender} → ${addressee("user", need.whose)}`)),
    isOwnTask(need) && answers({ ...need, settled: need.settled || ended }),
  );
}

const chainLink = (room, id) =>
  h("a.task-id", { href: roomLink(room, "board", id), title: "Show the handoffs that led here" }, id);

function column(title, cards, total, idle) {
  return h(
    "section.column",
    h("h2", title, h("span.muted", number(total))),
    cards.length ? cards : h("p.vacant", idle),
    total > cards.length && h("p.muted", `${number(total - cards.length)} more are not shown.`),
  );
}

function handoff(status, task) {
  const { id, seq, sender, role, at } = task;
  return h(
    "li",
    { "data-key": id },
    avatar(sender, task.by),
    h(
      "div",
      h(
        "p.meta",
        h("strong", `${senderOf(task)} → ${addressee(role, task.whose)}`),
        h("a.task-id", { href: roomLink(status.room, seq) }, id),
        statusBadge(status, task),
        ago(at),
      ),
      bodyText(status.room, task, { short: true }),
    ),
  );
}

function handoffs(status, chain, chosen) {
  const close = { href: roomLink(status.room, "board"), title: "Close", "aria-label": "Close the handoffs" };
  return h(
    "section.handoffs",
    h("h2.spread", `Handoffs up to ${chain.at(-1).id}`, chosen && h("a.icon-button", close, icon("cross"))),
    h(
      "ol.chain.card",
      chain.map((task) => handoff(status, task)),
    ),
  );
}

function given({ id, role, status, stuck }) {
  if (status === "queued") return `${id} is queued behind the work in hand.`;
  if (stuck) return `${id} cannot start yet: ${stuck}.`;
  if (status !== "pending") return `${id} is ${status}.`;
  return `${id} is ready for ${role === "any" ? "any role" : role}.`;
}

function giveTask(status) {
  const { room, subject, team } = status;
  const id = `${room}/task`;
  const roles = [team.entry, ...team.roles.map(({ role }) => role).filter((role) => role !== team.entry)];
  const options = [...roles.map((role) => [role, `Start with ${role}`]), ["any", "Start with whoever waits"]];
  return composer({
    id,
    room,
    subject,
    link: roomLink(room, "board"),
    placeholder: "What should the team do?",
    label: "Give task",
    attaches: true,
    tools: choice(id, "role", "Who starts", options),
    blocked: hasEnded(status) && "This team has ended, so your draft cannot be sent.",
    request: ({ text, role }) => ["task", { room, body: text, role }],
    done: ({ task }) => given(task),
  });
}

export function boardTab(room) {
  let handed = [];

  /** The chain of a task that the person chose comes first, and the latest one's last. */
  function draw({ queued, in_queue, blocked, active, needs_user, chain, parts }, status, chosen) {
    const { team } = status;
    const cards = (tasks) => tasks.map((task) => card(status, task));
    const waiting = needs_user.map((task) => asNeed(status, task));
    const isHere = (need) => need.task_id && need.summary.room === room;
    handed = [...waiting, ...settledWithDrafts(waiting, handed).filter(isHere)].sort((a, b) => a.seq - b.seq);
    const forYou = handed.map((need) => handedCard(status, need));
    const handedTo = handed.every(isOwnTask) ? "For you" : "Handed over";
    const stuckFirst = active.toSorted((a, b) => Boolean(b.stuck) - Boolean(a.stuck));
    const history = chain.length && handoffs(status, chain, chosen);
    return [
      chosen && history,
      hasEnded(status) && h("p.foot-note", icon("lock"), "This team has ended. Nobody works on these tasks."),
      giveTask(status),
      pictures(status, parts, [...active, ...chain]),
      h(
        ".board",
        column(
          "Waiting",
          cards([...blocked, ...queued]),
          blocked.length + in_queue,
          "Tasks wait here for their turn, or for others.",
        ),
        column("In hand", cards(stuckFirst), active.length, "Nobody is working on anything."),
        column(handedTo, forYou, team.needs_user, "Finished work and questions land here."),
      ),
      !chosen && history,
    ];
  }

  return panel((_, task_id) => call("board", { room, task_id }), draw, { polls: true });
}
