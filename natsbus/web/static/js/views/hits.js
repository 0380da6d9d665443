// Asking for a search under the names that the console shows, and showing one hit.

import { call, Refusal } from "../api.js";
import { h } from "../dom.js";
import { feed } from "../feed.js";
import { clock } from "../format.js";
import { hitLink } from "../links.js";
import { author, avatar, badge } from "../parts.js";
import { typeLabelled } from "../room/entry.js";
import { roomsMatching } from "./rooms.js";

export const LIMIT = 100;
const ROOMS = 10; // that one name may stand for

/** A day means the person's own day, whatever zone the hub is in. */
const moment = (day, time) => (day && new Date(`${day}T${time}`).toJSON()) || day;

/** The ids of the rooms that an id, a subject or a part of one names. */
function roomsNamed(name, rows) {
  const called = (text) => text.toLowerCase() === name.toLowerCase();
  const exact = rows.filter(({ summary }) => called(summary.room) || called(summary.subject));
  const found = exact.length ? exact : roomsMatching(rows, name);
  if (!found.length && name.includes("@")) return [name];
  if (found.length && found.length <= ROOMS) return found.map(({ summary }) => summary.room);
  const message = found.length
    ? `${found.length} rooms match “${name}”. Choose one.`
    : `No room is called “${name}”.`;
  throw new Refusal("invalid", message);
}

/** `rows` are all the rooms. The index has all people as one sender, so their hits are told apart here. */
export async function findHits({ sender, ...filters }, rows) {
  const name = sender?.trim().toLowerCase();
  const person = name === "you" ? feed.person : feed.machines.find((row) => row.person === name)?.person;
  if (!person) return search({ ...filters, sender }, rows);
  const senders = name === "you" ? ["user"] : ["user", sender]; // an agent may have a person's name
  const found = merged(await Promise.all(senders.map((sender) => search({ ...filters, sender }, rows))));
  return { ...found, results: found.results.filter(({ by }) => !by || by === person) };
}

/** A label may be both one that the console shows and a message's own type. */
async function search({ room, type, since, until, ...rest }, rows) {
  const request = {
    ...rest,
    since: moment(since, "00:00"),
    until: moment(until, "23:59:59.999"),
    details: true,
    limit: LIMIT,
  };
  const rooms = room ? roomsNamed(room.trim(), rows) : [""];
  const types = [...new Set([type ?? "", typeLabelled(type?.trim() ?? "") ?? type ?? ""])];
  const answers = await Promise.all(
    rooms.flatMap((room) => types.map((type) => call("search", { ...request, room, type }))),
  );
  return merged(answers);
}

function merged(answers) {
  if (answers.length === 1) return answers[0];
  const hits = new Map(
    answers.flatMap(({ results }) => results).map((hit) => [`${hit.room}/${hit.seq}`, hit]),
  );
  return {
    ...answers[0],
    results: [...hits.values()].sort((a, b) => b.score - a.score).slice(0, LIMIT),
    more: hits.size > LIMIT || answers.some(({ more }) => more),
    partial: answers.some(({ partial }) => partial),
  };
}

/** The snippet cut at its marks: the parts at odd places are the matches. `marks` count code points. */
function pieces({ snippet, marks }) {
  const letters = [...snippet];
  const edges = [0, ...marks.flat(), letters.length];
  return edges.slice(1).map((end, place) => letters.slice(edges[place], end).join(""));
}

/** A snippet may hold only some of the query's words, so the link names both. */
export function hit(found, query) {
  const { room, seq, sender, by, human, subject, kind, type, at } = found;
  const parts = pieces(found);
  const asked = query.match(/"[^"]+"|[^\s"]+/g) ?? [];
  const matched = parts.filter((_, place) => place % 2);
  const words = new Set([...asked, ...matched].map((word) => word.replaceAll('"', "").toLowerCase()));
  return h(
    "a.hit",
    { href: hitLink(room, seq, [...words]), "data-key": `${room}/${seq}`, "data-room": room },
    avatar(sender, by),
    h(
      "div",
      h(
        "p.meta",
        author(found),
        human && badge("Relays its user", "warn"),
        kind === "message" ? type && h("span.label", type) : badge(kind),
        h("span.clip", `in ${subject || room}`),
        clock(at),
      ),
      h(
        "p",
        parts.map((text, place) => (place % 2 ? h("mark", text) : text)),
      ),
    ),
  );
}
