// What the person can do with one press. A button that they may not use is not made.
//
// An action applies to what the person saw. Its arguments say what that was, for the coordinator to check.

import { Refusal } from "./api.js";
import { mayDiscard } from "./composer.js";
import { complain, confirmed, toast } from "./dialogs.js";
import { redraw } from "./dom.js";
import { discardDraft } from "./drafts.js";
import { feed } from "./feed.js";
import { count, listing } from "./format.js";
import { button } from "./parts.js";
import { maySteer } from "./people.js";
import { act, callNow } from "./problems.js";

const underWay = new Set(); // by request, since a button can turn from Pause to Wake before its answer comes

/** Confirm a warning, and check that it still describes things once the person has agreed. */
async function agreed(warning, label) {
  const shown = await warning();
  if (!(await confirmed(...shown, label))) return false;
  if (`${await warning()}` === `${shown}`) return true;
  throw new Refusal("conflict", "That changed while you were asked, so nothing was done.");
}

/**
 * `ask()` gives a title and a warning to confirm first, and `done` makes a line of the result.
 * `check()` throws if the action no longer applies.
 * `draft` is the id of a draft that the action makes pointless.
 */
export function action(label, verb, args, { ask, check, draft, done, ...look }) {
  const request = JSON.stringify([verb, args]);
  async function press() {
    if (underWay.has(request)) return;
    underWay.add(request);
    redraw();
    try {
      if ((!draft || (await mayDiscard(draft))) && (!ask || (await agreed(ask, label)))) {
        await check?.();
        toast(done(await act(verb, args)));
        if (draft) discardDraft(draft);
      }
    } catch (error) {
      complain(error, args.room);
    }
    underWay.delete(request);
    redraw();
  }
  return feed.acts && button(label, press, { ...look, "aria-busy": `${underWay.has(request)}` });
}

/** An action on a whole room, which is for those who take part in it. */
const steering = (label, verb, args, options) => maySteer(args.room) && action(label, verb, args, options);

/** What ending a room would leave undone, in sentences. */
async function looseEnds(room) {
  const { questions, team } = await callNow("status", { room });
  const left = [
    team?.active && `${count(team.active, "task")} in hand`,
    team?.blocked && count(team.blocked, "blocked task"),
    team?.queued && `${count(team.queued, "queued task")}`,
    team?.needs_user && `${count(team.needs_user, "task")} handed to you`,
    questions.length && count(questions.length, "unanswered question"),
  ].filter(Boolean);
  return left.length ? `This leaves ${listing(left)}. ` : "";
}

export const pause = (room) =>
  steering("Pause", "signal", { room, type: "pause" }, { symbol: "pause", done: () => "Paused." });

export const wake = (room, tone) =>
  steering("Wake", "signal", { room, type: "wake" }, { symbol: "play", tone, done: () => "Awake again." });

export function extend({ room, hard_cap }, tone) {
  const done = (result) => `The cap is now ${result.hard_cap}.`;
  return steering(
    "Extend by 20",
    "vote",
    { room, motion: "extend", cap: hard_cap },
    { symbol: "plus", tone, done },
  );
}

export function forceClose(room, tone) {
  const ask = async () => [
    "Close this room with no vote?",
    `${await looseEnds(room)}Nobody can post in ${room} again. It stays readable.`,
  ];
  const done = () => "The room is closed.";
  return steering("Force close", "vote", { room, motion: "close" }, { symbol: "stop", tone, ask, done });
}

export function complete(room) {
  const ask = async () => [
    "End this team’s work?",
    `${await looseEnds(room)}The agents in ${room} stop at their next call. It stays readable.`,
  ];
  return steering(
    "Complete",
    "complete",
    { room },
    { symbol: "check", ask, done: () => "The team’s work is over." },
  );
}

export function turnDown(room, motion) {
  const done = () => `The vote to ${motion} is turned down.`;
  return steering("Turn down", "vote", { room, motion, reject: true }, { symbol: "cross", done });
}

/** Only these are removed, and only if they are still absent. One whose mail waits for its return stays. */
export function prune(room, members, tone) {
  const ask = () => [
    `Remove ${listing(members)}?`,
    "They lose their votes, tasks and claims here, and can join again.",
  ];
  function done({ members: removed }) {
    const kept = members.filter((name) => !removed.includes(name));
    const parts = [
      removed.length && `Removed ${listing(removed)}.`,
      kept.length && `${listing(kept)}: kept, as still here, only just gone, or with mail to read.`,
    ];
    return parts.filter(Boolean).join(" ");
  }
  return action("Prune", "prune", { room, members }, { symbol: "cross", tone, ask, done });
}

export function accept(room, task_id, draft) {
  const done = ({ task }) =>
    task.status === "done" ? `Accepted ${task_id}.` : `${task_id} was ${task.status} meanwhile.`;
  return action("Accept", "dismiss", { room, task_id }, { symbol: "check", draft, done });
}

export function drop(room, id, tone) {
  const ask = () => [
    `Drop ${id}?`,
    "It ends unfinished, and so do its open parts. Whoever holds it or waits for it is told.",
  ];
  const done = ({ task }) =>
    task.status === "dropped" ? `Dropped ${id}.` : `${id} was finished meanwhile, and stays done.`;
  return action("Drop", "dismiss", { room, task_id: id }, { tone, ask, done });
}

/** The key makes a press in a second tab count for nothing. */
export function carryOn({ id, key, seq, summary: { room } }) {
  const args = { room, body: "Go on.", reply_to: seq, key: `go-on-${id}` };
  return action("Let them go on", "say", args, { symbol: "play", draft: key, done: () => "They can go on." });
}

export const retry = (room, id, draft) =>
  action(
    "Retry",
    "task",
    { room, retry: id },
    { symbol: "play", draft, done: () => `${id} is given again.` },
  );

export const resume = (agent, tone) =>
  action("Resume", "resume", { agent }, { symbol: "play", tone, done: () => `${agent} goes on.` });
