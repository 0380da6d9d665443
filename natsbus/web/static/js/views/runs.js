// What the person's offers and runners have run, the failures first. The address holds the period.

import { call, loaded } from "../api.js";
import { h, paint } from "../dom.js";
import { summaryOf } from "../feed.js";
import { ago, count, dollars, duration, number } from "../format.js";
import { roomLink } from "../links.js";
import { button, empty, page, pending, runBadge, scroll, segments, table } from "../parts.js";
import { rewrite } from "../places.js";

const STEP = 100;
const PERIODS = { "12 h": 12 * 3600, "24 h": 86400, "7 days": 7 * 86400, "30 days": 30 * 86400 };
const USUAL = "24 h";
const HOW = "Run `natsbus offer --host HOST` in a repository. That agent then runs whenever it is asked.";

/** At least `most` runs, if there are so many. The totals are of all. */
async function latestRuns(since, most) {
  const runs = [];
  for (;;) {
    const result = await call("runs", { since, skip: runs.length });
    runs.push(...result.runs);
    if (!result.more || runs.length >= most) return { ...result, runs };
  }
}

function row({ agent, machine, room, seq, task_id, request, reason, status, at, seconds, tokens, cost }) {
  const where = [task_id, summaryOf(room)?.subject].filter(Boolean).join(" in ");
  return [
    h(
      ".run",
      h("a.clip", { href: roomLink(room, seq), title: request }, request || `Entry ${seq}`),
      h("p.muted.clip", { title: `${agent} on ${machine}` }, [agent, where].filter(Boolean).join(" · ")),
      reason && h(status === "failed" ? "p.reason.problem" : "p.reason", reason),
    ),
    runBadge(status),
    ago(at),
    duration(seconds),
    tokens !== null && number(tokens),
    cost !== null && dollars(cost),
  ];
}

function totalsLine({ runs, failed, seconds, tokens, cost }) {
  const facts = [
    count(runs, "run"),
    failed && `${number(failed)} failed`,
    runs && duration(seconds),
    tokens !== null && count(tokens, "token"),
    cost !== null && dollars(cost),
  ];
  return facts.filter(Boolean).join(" · ");
}

export function runsView() {
  const node = scroll();
  let period = USUAL;
  let most = STEP;
  const found = loaded(() => latestRuns(PERIODS[period], most), show);

  function choose(name) {
    period = Object.hasOwn(PERIODS, name) ? name : USUAL;
    most = STEP;
    rewrite(period === USUAL ? "#/runs" : `#/runs?${new URLSearchParams({ since: period })}`);
    found.refresh();
  }

  function showMore() {
    most += STEP;
    found.refresh();
  }

  function show() {
    if (!found.value) return paint(node, pending(found.error));
    const { runs, totals, more } = found.value;
    const list = runs.length
      ? table(["Request", "Outcome", "Ended", "Time", "Tokens", "Cost"], runs.map(row))
      : empty("play", `No runs in the last ${period}`, HOW);
    const periods = segments(Object.keys(PERIODS), period, choose);
    const content = h(".stack.runs", periods, list, more && button("Show more", showMore));
    paint(node, page("Runs", totalsLine(totals), null, content));
  }

  function update() {
    found.poll();
    show();
  }
  return { node, update, go: (_, query) => choose(query.get("since")), title: () => "Runs" };
}
