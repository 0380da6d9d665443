// Sites, machines and agents.

import { call, callForAll, loaded } from "../api.js";
import { h, paint } from "../dom.js";
import { feed } from "../feed.js";
import { count, number } from "../format.js";
import { siteLink } from "../links.js";
import { avatar, badge, page, pending, prose, scroll, status, table, tile } from "../parts.js";
import { isGuest } from "../people.js";
import { machinesByPerson, roomLinks } from "./machines.js";

const PRESENCE = ["waiting", "live", "stale", "offline"];

const otherSite = ({ site, machine }) =>
  tile("network", "plain", site, [`This machine is ${machine} there`, "Show its console"], siteLink(site));

function linkedSite({ site, state, rooms, their_rooms }) {
  const tone = { up: "good", down: "bad" }[state] ?? "plain";
  const lines = [
    `${count(rooms.length, "room")} shared with it`,
    state === "up" && `See its ${count(their_rooms.length, "shared room")}`,
  ];
  return tile("network", tone, [site, badge(`Link ${state}`, tone)], lines, state === "up" && siteLink(site));
}

function sites(health, links) {
  const here = [count(health.rooms, "room"), `natsbus ${health.version} · NATS ${health.server_version}`];
  return [
    tile("network", "accent", [health.site, badge("Shown here", "accent")], here),
    feed.sites.filter(({ site }) => site !== feed.site).map(otherSite),
    links.map(linkedSite),
  ];
}

/** A name on a machine is one agent, in however many rooms. */
function agent(seats) {
  const [{ name, machine }] = seats;
  const model = seats.find(({ model }) => model)?.model;
  const presence = PRESENCE.find((best) => seats.some((seat) => seat.presence === best));
  return [
    h(
      "span.named",
      avatar(name),
      h("strong.clip", { title: name }, name),
      model && h("span.muted.clip", model),
    ),
    machine,
    status(presence),
    number(seats.reduce((sum, { unread }) => sum + unread, 0)),
    roomLinks(seats.map(({ room }) => room)),
  ];
}

function fleetNote(error) {
  if (isGuest()) return "A guest is not shown the site’s machines.";
  if (error?.code === "forbidden") return "A linked site does not show its machines.";
  const colleague = feed.owner ? ", or a colleague’s with `--person WHO`" : "";
  return error?.message ?? (feed.acts && `Add one with \`natsbus invite NAME\`${colleague}.`);
}

const section = (title, content, note) =>
  h("section", h("h2", title), content, note && h("p.note", prose(note)));

function agentsSection(seats) {
  const byAgent = Map.groupBy(seats, ({ name, machine }) => `${name}\n${machine}`);
  const rows = [...byAgent].sort(([a], [b]) => a.localeCompare(b)).map(([, own]) => agent(own));
  const content = rows.length && table(["Agent", "Machine", "Presence", "Unread", "Rooms"], rows);
  const note = "None is in an open room. `natsbus install` sets up the agent hosts on this machine.";
  return section("Agents in open rooms", content, !rows.length && note);
}

export function networkView() {
  const node = scroll();
  const health = loaded(() => call("ping"), show);
  const fleet = loaded(() => call("machines"), show);
  const seats = loaded(() => callForAll("who", "members"), show);

  function show() {
    if (!health.value || !seats.value || !(fleet.value || fleet.error))
      return paint(node, pending(health.error ?? seats.error));
    const { machines = [], links = [] } = fleet.value ?? {};
    const linkNote = feed.owner && !links.length && "Link another site with `natsbus link invite SITE`.";
    const sections = [
      section("Sites", h(".tiles", sites(health.value, links)), linkNote),
      section("Machines", machinesByPerson(machines, health.value.machine), fleetNote(fleet.error)),
      agentsSection(seats.value),
    ];
    paint(node, page("Network", "Sites, machines and agents", null, h(".sections", sections)));
  }

  function update(changed) {
    if (changed.size || !seats.value || seats.error) seats.refresh();
    health.poll();
    fleet.poll();
    show();
  }
  return { node, update, title: () => "Network" };
}
