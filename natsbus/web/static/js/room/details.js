// Beside the transcript: the cap, the ballots, who is there and how far each has read.

import { extend, prune } from "../actions.js";
import { h } from "../dom.js";
import { hasEnded } from "../feed.js";
import { count, number, span } from "../format.js";
import { exportLink } from "../links.js";
import { avatar, badge, capMeter, meter, status } from "../parts.js";
import { countTo } from "../seqs.js";

const EXPORTS = [
  ["md", "Markdown"],
  ["json", "JSON"],
  ["jsonl", "JSONL"],
];

const section = (title, action, ...content) =>
  h("section", { "data-key": title }, h("header.spread", h("h2", title), action), content);

const softCap = (size, what) => size && h("p.muted", `Soft cap: ${count(size, what)} without you`);

function cap(room) {
  const { messages, hard_cap, soft_cap, team } = room;
  return section(
    "Messages",
    hard_cap && !hasEnded(room) && extend(room, "quiet"),
    h("p.figure", h("strong", number(messages)), hard_cap ? ` of ${number(hard_cap)}` : " with no cap"),
    hard_cap && capMeter(room),
    !team && soft_cap <= (hard_cap ?? soft_cap) && softCap(soft_cap, "message"),
  );
}

function work(room) {
  const { team, soft_cap } = room;
  const standing = hasEnded(room) ? ["Ended"] : team.ready ? ["Ready", "good"] : ["Roles missing", "warn"];
  return section(
    "Team",
    badge(...standing),
    h("p.figure", h("strong", number(team.active + team.queued + team.blocked)), " unfinished"),
    softCap(soft_cap, "handoff"),
  );
}

function ballot({ motion, votes, needed, voters }) {
  return h(
    ".motion",
    { "data-key": motion },
    h("p.spread", h("strong", `To ${motion}`), h("span.muted", `${votes} of ${needed}`)),
    meter(votes, needed, `Votes to ${motion}`, "info"),
    h("p.muted", `For: ${voters.join(", ")}`),
  );
}

const isMissing = ({ presence }) => presence === "stale" || presence === "offline";

function member({ name, machine, model, roles, presence, seen, unread, idle_seconds }, room) {
  const { got } = room;
  const silence = idle_seconds + (Date.now() - got) / 1000; // going on being silent is no news
  const about = [...roles.filter((role) => role !== name), machine, model].filter(Boolean).join(" · ");
  const [read, all] = unread ? [countTo(room, seen), countTo(room)] : [1, 1];
  const reading = unread ? `${seen ? `Read to #${seen} · ` : ""}${number(unread)} unread` : "Up to date";
  return h(
    "li.member",
    { "data-key": name },
    avatar(name),
    h(
      "div",
      h(
        "p.spread",
        h("strong.clip", { title: name }, name),
        !hasEnded(room) && status(presence),
      ),
      h("p.muted.clip", { title: about }, about),
      meter(read, all, `How far ${name} has read`, unread ? "accent" : "good"),
      h("p.muted", reading, isMissing({ presence }) && !hasEnded(room) && ` · silent ${span(silence)}`),
    ),
  );
}

export function details(room) {
  const { members, ballots, shared_with } = room;
  const stale = members.filter(isMissing).map(({ name }) => name);
  const download = ([suffix, label]) =>
    h("a.button", { href: exportLink(room.room, suffix), download: true }, label);
  return [
    room.team && work(room),
    (room.hard_cap || !room.team) && cap(room),
    ballots.length && section("Ballots", null, ballots.map(ballot)),
    section(
      "Members",
      stale.length && !hasEnded(room) && prune(room.room, stale, "quiet"),
      members.length
        ? h(
            "ul.members",
            members.map((row) => member(row, room)),
          )
        : h("p.muted", "Nobody has joined yet."),
    ),
    shared_with.length && section("Shared with", null, h("p", shared_with.join(", "))),
    section("Export", null, h(".buttons.even", EXPORTS.map(download))),
  ];
}
