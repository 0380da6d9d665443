// The dialog that opens a room or a team. What was typed in it is a draft, so closing it loses nothing.

import { complain, dialog, toast } from "../dialogs.js";
import { h, paint } from "../dom.js";
import { discardDraft, draftOf, editDraft } from "../drafts.js";
import { feed } from "../feed.js";
import { kindIcon } from "../icons.js";
import { roomLink } from "../links.js";
import { field } from "../parts.js";
import { act, callNow, explained } from "../problems.js";

const DRAFT = "open";

function choice({ name, description, roles }, chosen) {
  return h(
    "label.choice",
    h("input", { type: "radio", name: "kind", value: name, checked: name === chosen }),
    kindIcon(name),
    h("span", h("strong", name), h("span.muted", description || roles.join(", "))),
  );
}

export async function openRoom() {
  const listed = feed.acts && (await callNow("kinds").catch(complain));
  if (!listed || document.querySelector("dialog")) return;
  const { fields = {} } = draftOf(DRAFT);
  const kindCalled = (wanted) => listed.kinds.find(({ name }) => name === wanted) ?? listed.kinds[0];
  const input = (name, more) => h("input", { name, value: fields[name], autocomplete: "off", ...more });
  const given = () => Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  const problem = h("p.problem", { role: "alert" });
  const submit = h("button.button.primary", "Open");
  const hard = input("hard_cap", { type: "number", min: 1 });
  const soft = input("soft_cap", { type: "number", min: 2 });

  function oninput() {
    const kind = kindCalled(given().kind);
    hard.placeholder = kind.hard_cap ?? "None";
    soft.placeholder = kind.soft_cap ?? "None";
    // A team's soft cap counts handoffs, and its hard cap messages.
    soft.max = kind.roles.length ? "" : hard.value || (kind.hard_cap ?? "");
    editDraft(DRAFT, { fields: given() });
    paint(problem);
  }

  function enter(room) {
    const isTeam = kindCalled(given().kind).roles.length;
    discardDraft(DRAFT);
    element.close();
    location.hash = isTeam ? roomLink(room, "roles") : roomLink(room);
  }

  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = submit.ariaBusy = true;
    try {
      const { room, subject, created } = await act("open", given());
      if (!created && (hard.value || soft.value)) {
        const link = h("a", { href: roomLink(room), onclick: () => enter(room) }, "Go to it");
        paint(
          problem,
          `“${subject}” is open already and keeps its own caps, so yours were not applied. `,
          link,
        );
      } else {
        if (!created) toast(`“${subject}” was open already.`);
        enter(room);
      }
    } catch (error) {
      const unsure = error.code === "unconfirmed"; // a second try would open a second room
      paint(problem, unsure ? `${error.message} Look under Rooms before you try again.` : explained(error));
    }
    submit.disabled = submit.ariaBusy = false;
  }

  const form = h(
    "form.stack",
    { onsubmit, oninput },
    field("Subject", input("subject", { required: true, autofocus: true, placeholder: "Token refresh" })),
    h(
      ".choices",
      { role: "radiogroup", "aria-label": "Kind" },
      listed.kinds.map((kind) => choice(kind, kindCalled(fields.kind).name)),
    ),
    h(
      ".pair",
      field("Hard cap", hard, "Messages in all"),
      field("Soft cap", soft, "Turns before you are asked"),
    ),
    problem,
    h("footer", submit),
  );
  oninput();
  const element = dialog("Open a room", form);
}
