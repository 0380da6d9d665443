// Work that a team keeps for later.

import { action } from "../actions.js";
import { call, callForAll } from "../api.js";
import { choice, composer } from "../composer.js";
import { h } from "../dom.js";
import { hasEnded } from "../feed.js";
import { ago } from "../format.js";
import { roomLink } from "../links.js";
import { badge, empty } from "../parts.js";
import { senderOf } from "../people.js";
import { bodyText } from "../text.js";
import { panel } from "./panel.js";

const PRIORITIES = [
  ["0", "Normal priority"],
  ["10", "High priority"],
  ["-10", "Low priority"],
];

function item(status, task) {
  const { room } = status;
  const { id, priority, at } = task;
  const change = (label, name, symbol, done) =>
    action(label, "backlog", { room, action: name, task_id: id }, { symbol, done: () => done });
  const buttons =
    task.status === "backlog"
      ? [
          change("Promote", "promote", "task", `${id} is now a task.`),
          change("Done", "complete", "check", `${id} is done.`),
        ]
      : change("Reopen", "reopen", "reply", `${id} is back in the backlog.`);
  return h(
    "article.item",
    { "data-key": id },
    h(
      "div",
      bodyText(room, task, { short: true }),
      h(
        "p.meta",
        h("span.task-id", id),
        task.status === "dropped" && badge("Dropped"),
        priority && badge(`Priority ${priority}`, priority > 0 ? "warn" : "plain"),
        `from ${senderOf(task)}`,
        ago(at),
      ),
    ),
    !hasEnded(status) && h(".buttons", buttons),
  );
}

function addItem(status) {
  const { room, subject } = status;
  const id = `${room}/backlog`;
  return composer({
    id,
    room,
    subject,
    link: roomLink(room, "backlog"),
    placeholder: "Something for later",
    label: "Add",
    tools: choice(id, "priority", "Priority", PRIORITIES),
    blocked: hasEnded(status) && "This team has ended, so your draft cannot be added.",
    request: ({ text, priority }) => ["backlog", { room, action: "add", content: text, priority }],
  });
}

function draw([open, { tasks: finished, more }], status) {
  const list = (tasks) =>
    h(
      ".card.list",
      tasks.map((task) => item(status, task)),
    );
  const text = "You and the agents can note work here, and promote it to a task when its time comes.";
  return [
    addItem(status),
    open.length ? list(open) : empty("list", "The backlog is empty", text),
    finished.length &&
      h(
        "section.finished",
        h("h2", "Finished"),
        list(finished),
        more && h("p.note", "Older ones are not shown. Search finds them."),
      ),
  ];
}

export const backlogTab = (room) =>
  panel(
    () => Promise.all([callForAll("backlog", "tasks", { room }), call("backlog", { room, done: true })]),
    draw,
  );
