// How a task's standing is shown, on its card and in the picture alike.

import { h } from "../dom.js";
import { hasEnded } from "../feed.js";
import { age } from "../format.js";
import { badge, status } from "../parts.js";
import { addressee, isOwnTask } from "../people.js";

const STATUS = {
  queued: ["Queued", "plain"],
  blocked: ["Blocked", "plain"],
  pending: ["Not taken yet", "warn"],
  working: ["Working", "info"],
  needs_user: ["For you", "accent"],
  done: ["Done", "good"],
  dropped: ["Dropped", "plain"],
  backlog: ["In the backlog", "plain"],
};

const isFinished = (task) => ["done", "dropped"].includes(task.status);

/** Its label and its tone. */
export function standing(room, task) {
  if (hasEnded(room) && !isFinished(task)) return ["Left unfinished", "plain"];
  if (task.successor) return ["Handed on", "plain"];
  if (task.failure && task.status === "needs_user") return ["Failed", "bad"];
  if (task.status === "needs_user" && !isOwnTask(task)) return [`For ${task.whose || "its user"}`, "plain"];
  if (task.stuck) return ["Stuck", "bad"];
  if (task.status === "working" && task.waits_for?.length) return ["Waits for parts", "plain"];
  return STATUS[task.status] ?? [task.status, "plain"];
}

export const statusBadge = (room, task) => badge(...standing(room, task));

/** Who has it, in which state, and for how long. */
export function holding(room, task) {
  const { holder, meant_for, role, holder_state, since, at } = task;
  const who = holder || meant_for || addressee(role, task.whose);
  const underWay = !hasEnded(room) && !isFinished(task);
  return [
    h("span.clip", { title: holder ? `${holder}, as ${role}` : role }, who),
    underWay && holder_state && status(holder_state),
    underWay && age(since ?? at),
  ];
}
