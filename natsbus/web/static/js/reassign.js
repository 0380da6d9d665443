// Giving a task to another agent.

import { action } from "./actions.js";
import { callForAll, Refusal } from "./api.js";
import { complain, dialog } from "./dialogs.js";
import { h } from "./dom.js";
import { feed } from "./feed.js";
import { avatar, button, status } from "./parts.js";
import { addressOf } from "./people.js";
import { callNow } from "./problems.js";

const LISTED = 30;

async function lookUp(room, id) {
  const { active } = await callNow("board", { room });
  const task = active.find((each) => each.id === id);
  if (!task) throw new Refusal("conflict", `${id} has moved on, so nothing was done.`);
  return task;
}

/** Who could take a task: its role, the room's other members, then running agents, with the busy last. */
async function candidates(room, task) {
  const [{ members }, { active }, agents] = await Promise.all([
    callNow("status", { room }),
    callNow("board", { room }),
    callForAll("agents", "agents"),
  ]);
  const inRole = (member) => member.roles.includes(task.role);
  const present = members
    .filter(({ presence }) => presence === "waiting" || presence === "live")
    .sort((a, b) => inRole(b) - inRole(a));
  const outside = agents.filter(({ name, machine }) =>
    members.every((member) => member.name !== name || member.machine !== machine),
  );
  const held = (name) => active.find(({ holder, status }) => holder === name && status === "working");
  const waitsForIt = (name) => task.part_of && held(name)?.id === task.part_of;
  const seated = ({ name, roles, presence }) => ({
    name,
    state: held(name) ? "busy" : presence,
    note: [roles.join(", "), held(name) && `has ${held(name).id}`].filter(Boolean).join(" · "),
  });
  const unseated = (agent) => ({ name: addressOf(agent), state: agent.state, note: agent.repository });
  return [...present.map(seated), ...outside.map(unseated)]
    .filter(({ name, state }) => name !== task.holder && state !== "offline" && !waitsForIt(name))
    .sort((a, b) => (a.state === "busy") - (b.state === "busy"))
    .slice(0, LISTED);
}

async function choose(room, id) {
  const task = await lookUp(room, id);
  const rows = await candidates(room, task);
  if (document.querySelector("dialog")) return;

  async function check() {
    element.close();
    const { holder, stuck } = await lookUp(room, id);
    if (holder === task.holder && (stuck || !task.stuck)) return;
    throw new Refusal("conflict", `${holder || "Nobody"} has ${id} now, so nothing was done.`);
  }

  function give(label, agent, given, look) {
    const done = ({ status }) => (status === "held" ? `It is held until ${agent}’s person allows it.` : given);
    return action(label, "reassign", { room, task_id: id, agent }, { check, done, ...look });
  }

  const row = ({ name, state, note }) =>
    h(
      "li.named",
      avatar(name),
      h("strong.clip", name),
      h("span.muted.clip", note),
      status(state),
      give("Give", name, `${name} has ${id}.`, { "aria-label": `Give it to ${name}` }),
    );
  const element = dialog(
    `Give ${id} to another agent`,
    task.stuck && h("p.sentence", `${task.stuck}.`),
    !rows.length && h("p", `No other agent is running. Start one as ${task.role}.`),
    h("ul.candidates", rows.map(row)),
    task.holder && h("footer", give(`Free it for any ${task.role}`, "", `${id} is free to take.`)),
  );
}

export const reassign = (room, id, tone) =>
  feed.acts && button("Give to…", () => choose(room, id).catch((error) => complain(error, room)), { tone });
