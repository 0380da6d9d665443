// A site's machines, guests and tokens, by person.

import { h } from "../dom.js";
import { feed, summaryOf } from "../feed.js";
import { ago, clock, count } from "../format.js";
import { roomLink } from "../links.js";
import { avatar, badge, tile } from "../parts.js";

const ROOMS = 6; // on one tile

/** Links to these rooms, by their subjects. */
export const roomLinks = (rooms) =>
  h(
    "span.links",
    rooms.map((room) => h("a", { href: roomLink(room) }, summaryOf(room)?.subject ?? room)),
  );

function reach({ state, token, guest, rooms }) {
  if (state === "revoked" || state === "expired") return [];
  if (!rooms) return [token && "Every chat, topic and team"];
  return [
    guest ? "Only the rooms that it was granted" : "Only rooms that it opens or is brought into",
    rooms.length && roomLinks(rooms.slice(-ROOMS)),
    rooms.length > ROOMS && `and ${count(rooms.length - ROOMS, "other room")}`,
  ];
}

function marks({ hub, owner, token, guest, as_person }, shared) {
  if (token) return badge("Token", "warn");
  if (guest) return badge("Guest", "warn");
  return [
    hub && badge("Hub", "accent"),
    owner && badge("Owner", "info"),
    shared && !as_person && badge("Agents only"),
  ];
}

/** `own` is this machine's name, and `shared` says that the site has several people. */
function machine(row, own, shared) {
  const { name, state, connected, members, since, token, expires_at } = row;
  const expired = token ? "Its token expired" : "Its invite expired";
  const added = token ? "Made " : state === "enrolled" ? "Added " : "Invited ";
  const enrolled = connected ? "Connected" : "Not connected";
  const standing = { enrolled, invited: "Invited", expired, revoked: "Cut off" }[state];
  const tone = state === "revoked" ? "bad" : connected ? "good" : "plain";
  return tile(token ? "key" : "machine", tone, [name, marks(row, shared)], [
    `${name === own ? "This machine" : standing} · ${count(members, "agent")}`,
    since && [state === "revoked" ? "Revoked " : added, ago(since)],
    expires_at && [state === "expired" ? "Expired " : "Expires ", clock(expires_at)],
    ...reach(row),
  ]);
}

/** The reader's own come first. With one person there are no headings. */
export function machinesByPerson(machines, own) {
  const people = [...Map.groupBy(machines, ({ person }) => person)];
  people.sort(([a], [b]) => (b === feed.person) - (a === feed.person) || a.localeCompare(b));
  const shared = people.length > 1;
  return people.map(([person, rows]) =>
    h(
      ".owned",
      { "data-key": person },
      shared && h("h3.named", avatar(person, person), person, person === feed.person && badge("You")),
      h(
        ".tiles",
        rows.map((row) => machine(row, own, shared)),
      ),
    ),
  );
}
