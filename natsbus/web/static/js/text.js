// A body on the page: folded if it is long, with its source and its search matches at hand.

import { copy, dialog } from "./dialogs.js";
import { h, markdown } from "./dom.js";
import { entryFiles } from "./files.js";
import { roomLink } from "./links.js";
import { button } from "./parts.js";

// The most that is shown unfolded. Each is well past the height that the style sheet folds it to.
const ROOMY = { lines: 30, chars: 4000 };
const SHORT = { lines: 10, chars: 700 };
const MARKS = 200; // for each word

function fold(element, folded) {
  const toggle = element.querySelector(":scope > .button");
  element.classList.toggle("folded", folded);
  toggle.ariaExpanded = !folded;
  toggle.firstChild.textContent = folded ? toggle.dataset.label : "Show less";
}

/** `item` is an entry, a need or a task. One that came cut short links to its entry. */
export function bodyText(room, item, { short = false } = {}) {
  const { seq, body, truncated } = item;
  const most = short ? SHORT : ROOMY;
  const lines = body.trimEnd().split("\n").length;
  const long = lines > most.lines || body.length > most.chars;
  const label = truncated || lines <= most.lines ? "Show more" : `Show all ${lines} lines`;

  function toggle() {
    fold(element, !element.classList.contains("folded"));
    if (element.classList.contains("folded")) element.scrollIntoView({ block: "nearest" });
  }

  const element = h(
    short ? ".text.short" : ".text",
    { "data-key": `text ${seq} ${body.length} ${body.slice(0, 20)}`, "data-keep": true },
    markdown(item),
    long && button(label, toggle, { tone: "quiet", "data-label": label }),
    truncated && h("a", { href: roomLink(room, seq) }, "Read the rest"),
    entryFiles(room, item),
  );
  if (long) fold(element, true);
  return element;
}

export function unfold(container) {
  for (const element of container.querySelectorAll(".text.folded")) fold(element, false);
}

export function showSource(room, { seq, body }) {
  const copier = button("Copy", () => copy(body, "the source").then(() => element.close()), {
    symbol: "copy",
    tone: "primary",
  });
  const element = dialog(
    `Source of entry ${seq}`,
    h("pre.source", { tabindex: 0, "data-room": room, "data-seq": seq }, body),
    h("footer", copier),
  );
}

/** Wrap the characters from `start` to `end` in marks, also where they span elements. Gives the first mark. */
function markRange(root, start, end) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const ranges = [];
  for (let at = 0, node; at < end && (node = walker.nextNode()); at += node.length) {
    if (at + node.length <= start) continue;
    const range = new Range();
    range.setStart(node, Math.max(0, start - at));
    range.setEnd(node, Math.min(node.length, end - at));
    ranges.push(range);
  }
  const marks = ranges.map(() => h("mark"));
  ranges.forEach((range, place) => range.surroundContents(marks[place]));
  return marks[0];
}

/** Where a word stands alone in a text, or else where it is part of another. */
function occurrences(text, word) {
  const letters = word.match(/[\p{L}\p{N}]+/gu)?.join("[^\\p{L}\\p{N}]*");
  const find = (pattern) => [...text.matchAll(new RegExp(pattern, "giu"))];
  const alone = letters ? find(`(?<![\\p{L}\\p{N}])${letters}(?![\\p{L}\\p{N}])`) : [];
  return letters && !alone.length ? find(letters) : alone;
}

/** Mark these words in a body and its files' names. Gives the first mark of the rarest, where the match is. */
export function markWords(container, words) {
  const roots = [...container.querySelectorAll(".markdown, .file .clip")];
  const marked = (root, word) =>
    occurrences(root.textContent, word)
      .slice(0, MARKS)
      .map(({ index, 0: text }) => markRange(root, index, index + text.length));
  const found = words.map((word) => roots.flatMap((root) => marked(root, word)));
  return found.filter((marks) => marks.length).sort((a, b) => a.length - b.length)[0]?.[0];
}

export function unmark(container) {
  for (const mark of container.querySelectorAll("mark")) mark.replaceWith(...mark.childNodes);
}
