// The site as the coordinator last told it, kept current by one parked request.

import { call } from "./api.js";

const LOOK = 5; // seconds in one wait: a call reports an outage only once its time is up
const RIGHTS_MS = 60_000; // how soon the page follows when a machine is moved, or a person is added
const ORDER = [
  ...["question", "held", "blocked", "handed", "failed", "stuck", "cap_reached", "runner_paused"],
  ...["soft_cap", "ballot", "paused", "unanswered", "stale"],
];
const SEVERITY = ["high", "med", "low", ""];
const { compare } = new Intl.Collator("en", { numeric: true });

export const feed = {
  site: "",
  home: "", // this machine's default site
  sites: [],
  person: null, // whose this machine is, once the site has said so
  acts: false, // it may post and decide as that person
  owner: false,
  machines: [], // the site's, unless it keeps them from this machine
  rooms: new Map(), // by id: { mark, summary, needs }
  archived: new Map(), // the same, of those archived rooms that a view has shown
  ready: false,
  outage: null, // the refusal that cut us off
  answers: 0, // how often the site has answered
};

const gone = new Set(); // rooms that were deleted, or are no longer shared with this machine

export const isGone = (room) => gone.has(room);

export const summaryOf = (room) => (feed.rooms.get(room) ?? feed.archived.get(room))?.summary;

export const hasEnded = ({ state }) => state === "closed" || state === "archived";

export const recentRooms = () =>
  [...feed.rooms.values()].sort((a, b) => Date.parse(b.summary.active_at) - Date.parse(a.summary.active_at));

const rank = (need) => ORDER.indexOf(need.kind) * SEVERITY.length + SEVERITY.indexOf(need.severity);

export const byUrgency = (a, b) =>
  rank(a) - rank(b) || Date.parse(a.at) - Date.parse(b.at) || compare(a.key, b.key);

/** A reply to a task has one draft, on the board and in Needs you, whether the task has ended well or not. */
export const keyOf = (room, { kind, id, task_id }) =>
  `${room}/${kind === "handed" || kind === "failed" ? `handed-${task_id}` : id}`;

/** The most pressing first, each with its room's summary. */
export function needs(rooms = [...feed.rooms.values()]) {
  return rooms
    .flatMap(({ summary, needs }) =>
      needs.map((need) => ({ ...need, summary, key: keyOf(summary.room, need) })),
    )
    .sort(byUrgency);
}

function place(room, row) {
  for (const rooms of [feed.rooms, feed.archived, gone]) rooms.delete(room);
  if (!row) gone.add(room);
  else (row.summary.state === "archived" ? feed.archived : feed.rooms).set(room, row);
}

/**
 * `tell` gets the ids of the rooms that changed, every few seconds even if none did. `quoted()` gives the rooms
 * whose text is on the page, which are watched even if they are archived.
 */
export async function follow(tell, quoted) {
  let changed = new Set();
  let rightsDue = 0;
  while (feed.outage?.cause !== "token") {
    try {
      if (!feed.site) Object.assign(feed, await call("sites"));
      if (feed.outage || performance.now() > rightsDue) {
        await learnRights();
        rightsDue = performance.now() + RIGHTS_MS;
        tell(changed); // a room need not wait for the whole site
      }
      const news = feed.ready && !feed.outage ? await inTurn(() => ask(LOOK, quoted())) : await ask(0, []);
      for (const row of news.changed) place(row.summary.room, row);
      for (const room of news.gone) place(room, null);
      changed = new Set([...changed, ...news.gone, ...news.changed.map((row) => row.summary.room)]);
      if (news.more && !feed.ready) continue;
      Object.assign(feed, { ready: true, outage: null, answers: feed.answers + 1 });
    } catch (error) {
      feed.outage = error;
    }
    tell(changed);
    changed = new Set();
    if (feed.outage) await new Promise((resume) => setTimeout(resume, 1000));
  }
}

async function learnRights() {
  const withheld = (error) => (error.code === "forbidden" ? { machines: [] } : Promise.reject(error));
  const [{ person, as_person, owner }, { machines }] = await Promise.all([
    call("ping"),
    call("machines").catch(withheld),
  ]);
  Object.assign(feed, { person, acts: as_person, owner, machines });
}

function ask(timeout, quoted) {
  const mark = (room) => (feed.rooms.get(room) ?? feed.archived.get(room))?.mark ?? "";
  const rooms = [...feed.rooms.keys(), ...quoted.filter((room) => room && !gone.has(room))];
  const known = Object.fromEntries(rooms.map((room) => [room, mark(room)]));
  return call("changes", { known, timeout, archived: true });
}

/** A browser opens six connections to a host, so tabs in the background take turns at parking one. */
async function inTurn(park) {
  if (!document.hidden) return park();
  const turn = new AbortController();
  const { signal } = turn;
  document.addEventListener("visibilitychange", () => turn.abort(), { signal });
  try {
    return await navigator.locks.request("parked", { signal }, park);
  } catch (error) {
    if (error.name !== "AbortError") throw error;
    return park();
  } finally {
    turn.abort();
  }
}
