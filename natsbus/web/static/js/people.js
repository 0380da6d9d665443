// Who the reader is, and what is theirs. The coordinator decides; this only keeps its refusals off the page.

import { feed, summaryOf } from "./feed.js";

const USER = "user"; // no agent can take this name

export const isGuest = () => feed.sites.some(({ site, guest }) => site === feed.site && guest);

/** Whether the site is a linked one, of which this machine sees only what is shared. */
export const isLinked = () => !feed.sites.some(({ site }) => site === feed.site);

/** Whether the reader is the site's only person. Then nothing needs to say whose it is. */
export const isAlone = () =>
  feed.machines.length > 0 && feed.machines.every(({ person, guest }) => person === feed.person || guest);

/** A job's machine is its token's name, a slash and its own id. */
export const isOwnMachine = (machine = "") =>
  feed.machines.some(({ name, person }) => name === machine.split("/")[0] && person === feed.person);

/** `by` names the person who wrote an entry, a hit or a task, if one did. */
export const isOwn = ({ by }) => by === feed.person;

export const nameOf = (item) => (isOwn(item) ? "You" : item.by || item.sender);

/** The same inside a sentence. A need has no `by`, and calls only the reader's own person "user". */
export const senderOf = ({ by, sender }) => (by ? personCalled(by) : sender === USER ? "you" : sender);

export const personCalled = (name) => (name === feed.person ? "you" : name);

/** A member or a role. The role "user" is `person`, where it is known whose the work is. */
export function addressee(name, person) {
  if (name !== USER) return name;
  return person ? personCalled(person) : isAlone() ? "you" : "its user";
}

/** Whether a listed agent is another person's. */
export const isAnothers = ({ person }) => Boolean(person) && person !== feed.person && !isLinked();

/** Each person has their own names, so another's agent is reached through its person. */
export const addressOf = (agent) => (isAnothers(agent) ? `${agent.person}/${agent.name}` : agent.name);

export const maySteer = (room) => Boolean(summaryOf(room)?.may_steer);

/** A task says whose it is only where the site has several people. */
export const isOwnTask = ({ whose }) => (whose ? whose === feed.person : !isGuest() && !isLinked());

export const mayMove = (task) => feed.acts && (feed.owner || isOwnTask(task));

export const mayRedact = (entry) => feed.acts && (feed.owner || isOwn(entry) || isOwnMachine(entry.machine));

/** Why this console has no buttons, and how to get them where that is up to the reader. */
export function whyReadOnly() {
  if (isLinked()) return `Read-only: only the people of site ${feed.site} can step in here.`;
  if (isGuest()) return "Read-only: a guest takes part through its agents.";
  return "Read-only: this machine only runs agents. Use the hub, or a machine invited with `--person`.";
}
