// A team's roles, each with the prompt that starts an agent in it.

import { call } from "../api.js";
import { copy } from "../dialogs.js";
import { h } from "../dom.js";
import { hasEnded } from "../feed.js";
import { avatar, badge, button, empty } from "../parts.js";
import { panel } from "./panel.js";

function card({ role, members, present }, prompt, entry) {
  const who = members.length ? `${present ? "Taken by" : "No word from"} ${members.join(", ")}` : "Not taken";
  return h(
    "article.role.card",
    { "data-key": role },
    h(
      "header",
      avatar(role),
      h(
        "div",
        h("h2", role, role === entry && badge("Gets your tasks", "accent")),
        h(`span.status.${present ? "good" : "plain"}`, h("span.clip", { title: who }, who)),
      ),
      button("Copy prompt", () => copy(prompt, `the prompt for ${role}`), { symbol: "copy" }),
    ),
    h("pre", { tabindex: 0, "aria-label": `The prompt for ${role}` }, prompt),
  );
}

function draw(prompts, status) {
  const { team } = status;
  if (hasEnded(status))
    return empty("team", "This team has ended", "No agent can take a role in it any more.");
  const lead = team.roles.every(({ present }) => present)
    ? "Every role is taken. A prompt starts one more agent in its role."
    : "Paste a role’s prompt into a new agent’s session to start it.";
  return [
    h("p.muted", lead),
    h(
      ".stack",
      team.roles.map((role, place) => card(role, prompts[place].prompt, team.entry)),
    ),
  ];
}

export const rolesTab = (room) =>
  panel(({ team }) => Promise.all(team.roles.map(({ role }) => call("system_prompt", { room, role }))), draw);
