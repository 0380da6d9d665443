// Refusals in the person's words, shown for as long as their cause lasts.

import { call, Refusal } from "./api.js";
import { feed } from "./feed.js";
import { noteOwn } from "./news.js";
import { prose } from "./parts.js";

// The bus's own next steps are commands and tools. Here they are buttons.
const ADVICE = {
  cap_reached: "Press “Extend by 20”, then try again.",
  room_paused: "Press “Wake”, then try again.",
  not_a_member: "Choose another recipient.",
  unavailable: "Nothing was changed. Try again once the connection is back.",
  unconfirmed: "It is safe to try again: it counts once.",
};

const OF_THE_ROOM = ["cap_reached", "room_paused", "room_closed", "not_a_member"];

/** A refusal's cause, with a failed check of an argument put into plain words. */
export function cause({ message }) {
  const [, name, rule] = /^`(\w+)` is wrong\. (.*)/.exec(message) ?? [];
  if (!name) return message;
  const [, length, relation, limit] = /(length )?([<>])= (\d+)/.exec(rule) ?? [];
  const bound = `${relation === "<" ? "at most" : "at least"} ${Number(limit).toLocaleString("en")}`;
  const fault = !limit ? "is not valid" : length ? `can have ${bound} characters` : `must be ${bound}`;
  return `The ${name.replace("_", " ")} ${fault}.`;
}

export const explained = (error) => [prose(cause(error)), " ", ADVICE[error.code]];

function situation(room) {
  const { state, hard_cap, members } = feed.rooms.get(room)?.summary ?? {};
  return JSON.stringify([state, hard_cap, members]);
}

/** `{ error, lasts() }`. A refusal is over once its room has changed, and an outage once the site answers. */
export function problem(error, room) {
  const before = situation(room);
  const asked = feed.answers;
  function holds() {
    if (error.code === "unavailable") return feed.outage || feed.answers <= asked;
    return !OF_THE_ROOM.includes(error.code) || situation(room) === before;
  }
  let over = false;
  return { error, lasts: () => !(over ||= !holds()) };
}

/** Call an operation for a press. In a known outage it is refused at once. */
export async function callNow(verb, args, files) {
  if (feed.outage) throw new Refusal("unavailable", "The console is cut off.");
  return call(verb, args, files);
}

/** The same for one that changes something, which it may have done though the answer was lost. */
export async function act(verb, args, files) {
  const before = new Map(feed.rooms);
  try {
    const result = await callNow(verb, args, files);
    for (const { room } of [result, ...(result.answers ?? [])]) {
      if (room) noteOwn(room, before.get(room)?.summary.head ?? 0);
    }
    return result;
  } catch (error) {
    if (error.cause !== "console") throw error;
    throw new Refusal("unconfirmed", `It may or may not have taken effect. ${error.message}`);
  }
}
