// Line icons on a grid of 24.

import { svg } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  bell: "M6 16v-5a6 6 0 0 1 12 0v5l1.5 2h-15zM10 21h4",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  chat: "M6 4h12a2 2 0 0 1 2 2v8a2 2 0 0 1-2 2h-8l-5 4v-4a1 1 0 0 1-1-1V6a2 2 0 0 1 2-2z",
  topic: "M10 4L8 20M16 4l-2 16M5 9h15M4 15h15",
  team: `${ring(9, 8, 3.5)}M2.5 20a6.5 6 0 0 1 13 0M16 4.8a3.5 3.5 0 0 1 0 6.4M18.5 15a6 6 0 0 1 3 5`,
  person: `${ring(12, 8, 4)}M4.5 20.5a7.5 6 0 0 1 15 0`,
  search: `${ring(10.5, 10.5, 6.5)}M15.5 15.5L20 20`,
  network: "M9 3h6v5H9zM3 16h6v5H3zM15 16h6v5h-6zM12 8v4M6 16v-4h12v4",
  machine: "M5 5h14v11H5zM2 19.5h20",
  key: `${ring(8, 15, 4.5)}M11.3 11.7L20 3M16 7l3 3`,
  plus: "M12 5v14M5 12h14",
  check: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M6 6l12 12M18 6L6 18",
  pause: "M9 5v14M15 5v14",
  play: "M7 5l12 7-12 7z",
  stop: `${ring(12, 12, 9)}M9 9l6 6M15 9l-6 6`,
  question: `${ring(12, 12, 9)}M9.5 9.5a2.5 2.5 0 1 1 3.7 2.2c-.8.5-1.2 1-1.2 1.8M12 16.8v.1`,
  gauge: "M4.2 18a9 9 0 1 1 15.6 0M12 14l4-5",
  ballot: "M5 4h14v16H5zM9 12l2.2 2.2L15 10",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  theme: `${ring(12, 12, 8.5)}M12 3.5v17M12 8l4-3M12 13l7-5M12 18l8-6`,
  task: "M4 12h12M12 7l5 5-5 5M20.5 5v14",
  reply: "M9 6l-5 5 5 5M4 11h10a6 6 0 0 1 6 6v1",
  down: "M12 5v14M6 13l6 6 6-6",
  up: "M12 19V5M6 11l6-6 6 6",
  back: "M19 12H5M11 6l-6 6 6 6",
  clip: "M19.5 11.5l-7.6 7.6a4.6 4.6 0 0 1-6.5-6.5l8-8a3.1 3.1 0 0 1 4.4 4.4l-7.9 7.9a1.6 1.6 0 0 1-2.3-2.3l7.2-7.2",
  bin: "M4.5 7h15M9.5 7V4.5h5V7M6.5 7l1 13h9l1-13",
  code: "M8.5 7l-5 5 5 5M15.5 7l5 5-5 5",
  pencil: "M4 20l1-4.5L16 4.5 19.5 8l-11 11zM13.5 7l3.5 3.5",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  eye: `M2.5 12C5 7.5 8 5.5 12 5.5s7 2 9.5 6.5c-2.5 4.5-5.5 6.5-9.5 6.5S5 16.5 2.5 12z${ring(12, 12, 2.5)}`,
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  keys: "M3 6h18v12H3zM7 10h.1M12 10h.1M17 10h.1M8 14.5h8",
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.3v.1",
  list: "M9 6h11M9 12h11M9 18h11M4.5 6h.1M4.5 12h.1M4.5 18h.1",
  info: `${ring(12, 12, 9)}M12 11v5.5M12 7.7v.1`,
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

export const kindIcon = (kind) =>
  icon({ chat: "chat", conversation: "chat", pause: "pause", topic: "topic" }[kind] ?? "team");
