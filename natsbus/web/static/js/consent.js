// Deciding on a held ask, and ending what the person allows.

import { action } from "./actions.js";
import { callForAll } from "./api.js";
import { complain } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { ago, listing } from "./format.js";
import { avatar, badge, button } from "./parts.js";
import { bodyText, showSource } from "./text.js";

const opened = new Set(); // the keys of the long asks that the person has seen whole

/** Only the list of needs has all of a held text. The transcript hides it from this machine, and its agents. */
async function showWhole(room, seq, key) {
  const need = (await callForAll("needs", "needs")).find((each) => each.room === room && each.seq === seq);
  if (!need) return;
  showSource(room, need);
  opened.add(key);
  redraw();
}

/** Each press names the ask that the person saw, so none can let in one that came later. */
export function decisions({ key, seq, who, agent, truncated, summary: { room } }) {
  const decide = (label, choice, look) => action(label, "allow", { room, seq, ...choice }, look);
  const delivered = ({ released }) => (released ? `${agent} has it.` : "It could no longer be delivered.");
  const decline = decide("Decline", { stop: true }, { symbol: "cross", done: () => `${who} is told.` });
  if (truncated && !opened.has(key)) {
    const read = () => showWhole(room, seq, key).catch(complain);
    return [button("Read all of it", read, { tone: "primary" }), decline];
  }
  return [
    decide("Allow once", { once: true }, { symbol: "check", tone: "primary", done: delivered }),
    decide("Always", {}, { done: () => `${who} can now reach your agents.` }),
    decline,
  ];
}

/** What would be let in, and what that means. Its files can be fetched only once it is allowed. */
export function heldAsk({ who, agent, files, truncated, summary: { room }, ...need }) {
  return [
    bodyText(room, need),
    truncated && h("p.aside", "This is only its start."),
    files.length && h("p.aside", `With ${listing(files.map(({ name }) => name))}.`),
    h(
      "p.aside",
      `${agent} has not seen this, and would work on it with your rights and at your cost. `,
      `Always lets ${who} reach all of your agents, until you stop that under Agents.`,
    ),
  ];
}

/** `rows` are the person's allowances. `stopped` is called once one has ended. */
export function allowances(rows, stopped) {
  function item({ who, token, agent, since }) {
    const done = () => (stopped(), `The next ask from ${who} is held for you.`);
    const args = { who: token ? `token:${who}` : who, agent, stop: true };
    return h(
      "article.item",
      { "data-key": `${args.who} ${agent}` },
      h(
        "div",
        h("p.named", avatar(who, !token && who), h("strong.clip", who), token && badge("Token", "warn")),
        h("p.meta", `May reach ${agent || "all of your agents"}`, ago(since)),
      ),
      action("Stop", "allow", args, { done, "aria-label": `Stop allowing ${who}` }),
    );
  }
  return rows.length && h("section.allowances", h("h2", "You allow"), h(".card.list", rows.map(item)));
}
