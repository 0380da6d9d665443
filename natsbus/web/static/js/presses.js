// A double click is one press. After the first click, another card's button may have slid under the pointer.

const DOUBLE_CLICK_MS = 500;
const ACTS = "button[aria-busy], dialog button"; // the buttons that send or change something
let timer;

/**
 * The style sheet keeps the pointer off such buttons for a moment after a press. Where the system allows a
 * slower double click, `detail` tells that this is its second half.
 */
export function onClick(event) {
  if (!event.detail || !event.target.closest(ACTS)) return;
  if (event.detail > 1) {
    event.preventDefault();
    event.stopPropagation();
  }
  document.body.classList.add("just-pressed");
  clearTimeout(timer);
  timer = setTimeout(() => document.body.classList.remove("just-pressed"), DOUBLE_CLICK_MS);
}
