// The directory of agents, and a box to write to one.

import { extend, resume } from "../actions.js";
import { call, callForAll, loaded } from "../api.js";
import { composer } from "../composer.js";
import { allowances } from "../consent.js";
import { h, paint } from "../dom.js";
import { isBegun } from "../drafts.js";
import { feed, summaryOf } from "../feed.js";
import { count, number } from "../format.js";
import { agentLink, roomLink } from "../links.js";
import { avatar, badge, button, empty, filterBox, page, pending, scroll, status } from "../parts.js";
import { addressOf, isAlone, isAnothers, isGuest, isLinked } from "../people.js";
import { rewrite } from "../places.js";
import { includeBox, isWritingToSeveral, stopWritingToSeveral, writeToSeveral } from "./several.js";

const SHOWN = 100;
const WHEN_READ = {
  offline: "It is offline, and gets this when it next starts.",
  blocked: "Its window is at a dialog, and it gets this once that is answered.",
  standby: "It starts for this.",
  paused: "It gets this once it is resumed.",
  unreachable: "It cannot be woken now, and gets this at its next turn.",
};
const RUNNERS = { offer: "Offer", foreground: "Runner" };

const draftId = (address) => `@${address}`;

/** The button that raises the conversation's cap, which this view does not show otherwise. */
const remedy = ({ code, room }) => code === "cap_reached" && summaryOf(room) && extend(summaryOf(room));

function writeTo(agent) {
  const name = addressOf(agent);
  const note = isAnothers(agent) ? `${agent.person} may have to allow it first.` : WHEN_READ[agent.state];
  return composer({
    id: draftId(name),
    subject: `To ${name}`,
    link: agentLink(name),
    placeholder: `Write to ${name}`,
    label: "Send",
    attaches: true,
    tools: note && h("span.aside", note),
    request: ({ text }) => ["ask", { to: name, body: text, exact: true }],
    remedy,
    sent: ({ room }) => isBegun(draftId(name)) || location.assign(roomLink(room)),
  });
}

function matches({ name, person, machine, host, repository, folder, branch, about }, filter) {
  const text = [name, !isAlone() && person, machine, host, repository, folder, branch, about]
    .filter(Boolean)
    .join(" ")
    .toLowerCase();
  return filter
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}

export function agentsView() {
  const node = scroll();
  const agents = loaded(() => callForAll("agents", "agents"), show);
  const allowed = loaded(() => call("allow"), show);
  let chosen = ""; // the agent whose box is open
  let filter = "";
  let several = false; // the box for several agents is open

  const hasFocus = (name) => document.activeElement.closest(".composer")?.parentNode.dataset.key === name;

  function isOpen(agent) {
    const name = addressOf(agent);
    return name === chosen || isBegun(draftId(name)) || hasFocus(name);
  }

  function choose(name) {
    chosen = name;
    rewrite(agentLink(name));
    show();
    node.querySelector(`[data-key="${CSS.escape(name)}"] textarea`).focus();
  }

  function row(agent) {
    const { person, machine, host, repository, folder, branch, about, state, runner } = agent;
    const name = addressOf(agent);
    const whose = person && !isAlone() && !isLinked() && (isAnothers(agent) ? `${person}’s` : "Yours");
    const where = host ? `${host} on ${machine}` : `on ${machine}`;
    const facts = [where, repository, folder, branch].filter(Boolean);
    const write = () =>
      button("Write", () => choose(name), { symbol: "pencil", "aria-label": `Write to ${name}` });
    return h(
      "article.agent-row",
      { "data-key": name },
      avatar(agent.name),
      h(
        "div",
        h(
          "h2",
          h("span.clip", agent.name),
          whose && badge(whose),
          runner && badge(RUNNERS[runner] ?? runner, "info"),
          status(state),
        ),
        about && h("p", about),
        h("p.meta", facts.join(" · ")),
      ),
      h(
        ".buttons",
        state === "paused" && !isAnothers(agent) && resume(name),
        feed.acts && (several ? includeBox(name) : !isOpen(agent) && write()),
      ),
      isOpen(agent) && writeTo(agent),
    );
  }

  function severalButton() {
    async function toggle() {
      several = !several || !(await stopWritingToSeveral());
      show();
    }
    return button(several ? "Cancel" : "Write to several", toggle);
  }

  function list() {
    const found = agents.value.filter((agent) => matches(agent, filter));
    const rows = found.filter((agent, place) => place < SHOWN || isOpen(agent));
    if (!rows.length) return empty("search", "No agent matches", "Try a part of a name or of a repository.");
    return [
      h(".card.list", rows.map(row)),
      found.length > rows.length &&
        h("p.muted", `The filter finds the other ${number(found.length - rows.length)}.`),
    ];
  }

  function show() {
    if (!agents.value || feed.person === null) return paint(node, pending(agents.error));
    several ||= feed.acts && isWritingToSeveral();
    const running = agents.value.filter(({ state }) => state !== "offline").length;
    const lead = `${count(agents.value.length, "agent")}, ${number(running)} running`;
    const how = isGuest()
      ? "A guest has only its rooms, so the site’s agents are not listed."
      : "Run `natsbus install` on a machine. Its agents are then listed here as they start.";
    const box = filterBox("Filter agents", "Filter by name or repository", filter, (text) => {
      filter = text;
      show();
    });
    const toSeveral = several && writeToSeveral(agents.value.map(addressOf), () => (several = false));
    const content = agents.value.length
      ? h(".stack", toSeveral, h(".room-filters", box), list())
      : empty("team", "No agents yet", how);
    const given = allowances(allowed.value?.allowances ?? [], allowed.refresh);
    const toggle = feed.acts && (several || agents.value.length > 1) && severalButton();
    paint(node, page("Agents", lead, toggle, given, content));
  }

  function update() {
    agents.poll();
    if (feed.acts) allowed.poll();
    show();
  }
  return { node, update, go: (_, query) => (chosen = query.get("to") ?? ""), title: () => "Agents" };
}
