// Calling the console's server. The page's own query holds the token and the site.

const POLL_MS = 4000;

export class Refusal extends Error {
  constructor(code, message, details) {
    super(message);
    Object.assign(this, { code, ...details });
  }
}

function bodyOf(args, files) {
  if (!files.length) return JSON.stringify(args);
  const form = new FormData();
  form.append("arguments", JSON.stringify(args));
  for (const file of files) form.append("file", file);
  return form;
}

export async function call(verb, args = {}, files = []) {
  let answer;
  try {
    const request = { method: "POST", body: bodyOf(args, files) };
    const response = await fetch(`/api/${verb}${location.search}`, request);
    const tooLarge = { code: "too_large", message: "The proxy in front of the console refuses that size." };
    answer = await response
      .json()
      .catch((error) => (response.status === 413 ? { error: tooLarge } : Promise.reject(error)));
  } catch {
    const next = "Check that `natsbus web` is still running.";
    throw new Refusal("unavailable", "The console’s server does not answer.", { cause: "console", next });
  }
  if (answer.error) throw new Refusal(answer.error.code, answer.error.message, answer.error);
  return answer;
}

/** A list whole, however many results it takes. */
export async function callForAll(verb, field, args = {}) {
  const rows = [];
  for (let more = true; more;) {
    const result = await call(verb, { ...args, skip: rows.length });
    rows.push(...result[field]);
    more = result.more;
  }
  return rows;
}

/** Up to this many of a room's entries after a seq. */
export async function entriesAfter(room, after, count) {
  const entries = [];
  for (let more = true; more && entries.length < count;) {
    const page = await call("recap", { room, after, limit: count - entries.length });
    entries.push(...page.entries);
    ({ after, more } = page);
  }
  return entries;
}

/** A function that never runs twice at once. Calls that come meanwhile are served by one more run. */
export function coalesced(job) {
  let running = null;
  let again = false;
  async function run() {
    try {
      while (again) {
        again = false;
        await job();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    again = true;
    return (running ??= run());
  };
}

/**
 * What `load` last gave, or how it failed. `show` is called after each try.
 * `poll()` refreshes it at most every few seconds, for what changes with no news from the feed.
 */
export function loaded(load, show) {
  const state = { value: null, error: null };
  let asked = -Infinity;
  state.refresh = coalesced(async () => {
    try {
      state.value = await load();
      state.error = null;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      state.error = error;
    }
    show();
  });
  state.poll = () => {
    if (performance.now() - asked < POLL_MS) return;
    asked = performance.now();
    state.refresh();
  };
  return state;
}
