// Counting a room's entries by their seqs, which rise by one except across a restore.
// Each function takes the room's summary or its status.

export const hasEntry = ({ head, gaps = [] }, seq) =>
  seq > 0 && seq <= head && !gaps.some(([before, last]) => before < seq && seq <= last);

/** How many entries have this seq or a lower one. */
export const countTo = ({ head, gaps = [] }, seq = head) =>
  gaps.reduce((n, [before, last]) => n - Math.max(0, Math.min(seq, last) - before), Math.min(seq, head));

/** The seq of the nth entry, counting from 1. */
export const nthSeq = ({ gaps = [] }, n) =>
  gaps.reduce((seq, [before, last]) => (seq > before ? seq + last - before : seq), n);
