// A window of entries that slides over a room of any length.

import { coalesced, entriesAfter, Refusal } from "../api.js";
import { h, paint, redraw } from "../dom.js";
import { erasures } from "../erasing.js";
import { feed } from "../feed.js";
import { lastRead, markRead } from "../news.js";
import { button, iconButton } from "../parts.js";
import { countTo, hasEntry, nthSeq } from "../seqs.js";
import { markWords, unfold, unmark } from "../text.js";
import { entryNode, readersLine, repliesTo, replyLink } from "./entry.js";

const PAGE = 24;
const KEPT = 240; // entries on the page at once
const AHEAD = 2000; // pixels to have loaded beyond each edge

export function transcript(room, reply) {
  const list = h("ol.entries");
  const note = h(".transcript-note");
  const scroller = h(".scroller", { tabindex: 0, role: "region", "aria-label": "Transcript" }, note, list);
  const corner = h(".latest");
  const trouble = h("p.trouble.problem.card.spread", { role: "alert" });
  const readBefore = lastRead(room);
  let entries = [];
  let nodes = new Map(); // theirs, by seq
  let status = { head: 0, members: [] };
  let opened = null; // the room's head when the person came
  let following = true; // at the end, and staying there
  let target = null; // `{ seq, words?, offset? }`: an entry to bring into view
  let linked = 0; // the entry that is outlined
  let missing = 0; // one that was linked to and does not exist
  let erased = erasures(room); // as it was when the entries were loaded
  let top = 0; // where it was last known to be scrolled to

  const first = () => entries[0]?.seq ?? 0;
  const last = () => entries.at(-1)?.seq ?? 0;
  const below = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  const nodeOf = (seq) => nodes.get(seq);
  const entryAt = (y) => entries.findLast(({ seq }) => nodeOf(seq).offsetTop <= y) ?? entries[0];

  function made(entry, run) {
    const firstNew = countTo(status, readBefore) && nthSeq(status, countTo(status, readBefore) + 1);
    const original = run.find(({ seq }) => seq === repliesTo(entry));
    const node = entryNode(room, entry, original, reply);
    node.classList.toggle("first-new", entry.seq === firstNew && firstNew <= opened);
    node.classList.toggle("target", entry.seq === linked);
    return node;
  }

  /** Show this run of entries. What the person is reading does not move. */
  function show(run) {
    heed();
    const kept = run.map(({ seq }) => nodes.get(seq)).filter(Boolean);
    const anchor = kept.find((node) => node.offsetTop >= scroller.scrollTop) ?? kept[0];
    const offset = anchor?.offsetTop - scroller.scrollTop;
    const [before, after] = anchor
      ? [run.filter(({ seq }) => seq < first()), run.filter(({ seq }) => seq > last())]
      : [[], run];

    for (const node of nodes.values()) if (!kept.includes(node)) node.remove();
    list.prepend(...before.map((entry) => made(entry, run)));
    list.append(...after.map((entry) => made(entry, run)));
    entries = run;
    nodes = new Map(run.map(({ seq }, index) => [seq, list.children[index]]));
    if (anchor) scroller.scrollTop = anchor.offsetTop - offset;
    decorate();
  }

  function decorate() {
    const readers = Map.groupBy(status.members, ({ seen }) => seen);
    for (const { seq } of entries) {
      const line = readersLine(readers.get(seq));
      if (line || nodeOf(seq).lastChild.firstChild) paint(nodeOf(seq).lastChild, line);
    }
    pin();
    offerJumps();
    noteRead();
  }

  /** Stay at the end through a change of size, which can move the scroll position up. */
  function pin() {
    if (following) scroller.scrollTop = scroller.scrollHeight;
    top = scroller.scrollTop;
  }

  function resizing(change) {
    heed();
    change();
    pin();
  }

  function noteRead() {
    if (document.hidden || !scroller.clientHeight || !entries.length) return;
    const { seq } = entryAt(scroller.scrollTop + scroller.clientHeight);
    if (seq <= lastRead(room)) return;
    markRead(room, seq);
    if (seq >= status.head) queueMicrotask(redraw);
  }

  function offerJumps() {
    const start = button("Start", toStart, { symbol: "up" });
    const atStart = countTo(status, first()) <= 1 && !scroller.scrollTop;
    const latest = button("Latest", toEnd, { symbol: "down", "data-key": "latest" });
    paint(corner, !following && [!atStart && start, latest]);
  }

  function reveal({ seq, words, offset }) {
    const node = nodeOf(seq);
    if (offset !== undefined) {
      if (offset > node.offsetHeight) unfold(node);
      scroller.scrollTop = node.offsetTop + offset;
      return;
    }
    unmark(list);
    unfold(node);
    const { top: y } = (markWords(node, words) ?? node).getBoundingClientRect();
    scroller.scrollTop += y - scroller.getBoundingClientRect().top - scroller.clientHeight / 4;
  }

  /** The entries between two counts from the room's start, of those that `status` knows of. */
  async function range(from, to) {
    [from, to] = [Math.max(0, from), Math.min(to, countTo(status))];
    const through = nthSeq(status, to);
    return (await entriesAfter(room, nthSeq(status, from), to - from)).filter(({ seq }) => seq <= through);
  }

  /** Load the entries on the page again. Only the erased ones are made anew, so the rest stay unfolded. */
  async function reload() {
    const now = erasures(room);
    const run = await range(countTo(status, first()) - 1, countTo(status, last()));
    const kept = place();
    erased = now;
    for (const entry of run.filter(({ seq }) => nodeOf(seq))) {
      const quote = nodeOf(entry.seq).querySelector(".reply-link");
      const original = run.find(({ seq }) => seq === repliesTo(entry));
      if (entry.redacted) {
        const node = made(entry, run);
        nodeOf(entry.seq).replaceWith(node);
        nodes.set(entry.seq, node);
      } else quote?.replaceWith(replyLink(room, repliesTo(entry), original));
    }
    entries = entries.map((entry) => run.find(({ seq }) => seq === entry.seq) ?? entry);
    target = kept.target;
    decorate();
  }

  /** Load one page, if one is wanted. Says whether to look again. */
  async function step() {
    const { head } = status;
    if (!scroller.clientHeight || opened === null) return false;
    if (entries.length && !hasEntry(status, last())) {
      show(entries.filter(({ seq }) => hasEntry(status, seq))); // a restore has undone the others
      following ||= !entries.length && !target;
    }
    if (target && !hasEntry(status, target.seq)) {
      const summary = feed.rooms.get(room)?.summary;
      if (summary && hasEntry(summary, target.seq)) return false; // the room's status is on its way
      missing = target.seq;
      target = null;
      outline(0);
      following = true;
    }
    if (!head) return false;
    if (erased !== erasures(room)) {
      await reload();
      return true;
    }
    if (target && nodeOf(target.seq)) {
      reveal(target);
      target = null;
      scrolled();
      return true;
    }
    const shown = [first(), last()];
    const [start, end, all] = [...shown, head].map((seq) => countTo(status, seq));
    if (target) {
      const middle = countTo(status, target.seq);
      show(await range(middle - PAGE / 2, middle + PAGE / 2));
    } else if (following && all - end > PAGE) {
      const run = await range(all - PAGE, all);
      heed();
      if (!following) return true;
      show(run);
    } else if (end < all && (following || below() < AHEAD)) {
      show([...entries, ...(await range(end, end + PAGE))].slice(-KEPT));
    } else if (start > 1 && scroller.scrollTop < AHEAD) {
      show([...(await range(start - 1 - PAGE, start - 1)), ...entries].slice(0, KEPT));
    }
    return first() !== shown[0] || last() !== shown[1];
  }

  const fill = coalesced(async () => {
    try {
      while (await step());
      const dismiss = iconButton("cross", "Dismiss", () => move(target, following));
      const isMissing = missing && !hasEntry(status, missing);
      paint(trouble, isMissing && [`This room has no entry ${missing}.`, dismiss]);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      paint(trouble, `Some entries could not be loaded. ${error.message} Trying again…`); // at the feed's next news
    }
  });

  function steer() {
    const atEnd = below() < 8;
    // Only the person's own move upward ends the following, not an entry that has just made the list longer.
    following = following ? atEnd || scroller.scrollTop >= top : atEnd && last() >= status.head && !target;
    top = scroller.scrollTop;
  }

  /** A scroll is reported only at the next frame, and news that came first would undo it. */
  const heed = () => following && scroller.clientHeight && steer();

  function scrolled() {
    steer();
    offerJumps();
    noteRead();
    fill();
  }

  function outline(seq) {
    linked = seq;
    for (const node of list.children) node.classList.toggle("target", Number(node.dataset.seq) === seq);
  }

  function move(to, follow) {
    target = to;
    following = follow;
    missing = 0;
    decorate();
    fill();
  }

  const toEnd = () => move(null, true);
  const toStart = () => status.head && move({ seq: nthSeq(status, 1), offset: -scroller.clientHeight }, false);

  function toEntry(seq, words) {
    outline(seq);
    move({ seq, words }, false);
  }

  /** Where the person is, for `restore`. */
  function place() {
    if (following || target || !entries.length || !scroller.clientHeight)
      return { target, following, linked };
    const { seq } = entryAt(scroller.scrollTop);
    return { target: { seq, offset: scroller.scrollTop - nodeOf(seq).offsetTop }, following, linked };
  }

  function restore(kept) {
    outline(kept.linked);
    move(kept.target, kept.following);
  }

  function update(latest, placeholder) {
    heed();
    status = latest;
    opened ??= status.head;
    paint(note, !status.head && placeholder);
    decorate();
    fill();
  }

  scroller.addEventListener("scroll", scrolled, { passive: true });
  scroller.addEventListener("keydown", (event) => {
    const jump = { Home: toStart, End: toEnd }[event.key];
    if (jump) event.preventDefault();
    jump?.();
  });
  // Unfolding a text is a wish to read it, so the view stays there.
  list.addEventListener(
    "click",
    ({ target }) => target.closest(".text > .button") && (following = below() < 8),
  );
  new ResizeObserver(() => opened !== null && update(status, [...note.children])).observe(scroller);
  const node = h(".transcript", scroller, trouble, corner);
  return { node, update, toEnd, toEntry, place, restore, heed, pin, resizing };
}
