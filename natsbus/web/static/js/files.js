// Attached files: those of an entry, and those that a draft will attach.

import { Refusal } from "./api.js";
import { complain } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { attach, detach, draftOf, isSaving, isSending } from "./drafts.js";
import { byteSize } from "./format.js";
import { icon } from "./icons.js";
import { fileLink } from "./links.js";
import { iconButton } from "./parts.js";

const IMAGE = /\.(png|jpe?g|gif|webp)$/i;
const SHOWN_BYTES = 20e6; // a larger image is only offered for download
const FILES = 10;
const FILE_BYTES = 200 * 2 ** 20;

const label = ({ name, size }) => [icon("clip"), h("span.clip", name), h("span.muted", byteSize(size))];

export function entryFiles(room, { seq, files = [] }) {
  function shown(file, number) {
    const href = fileLink(room, seq, number);
    const link = h("a.file", { href, download: true, title: file.name }, label(file));
    if (!IMAGE.test(file.name) || file.size > SHOWN_BYTES) return link;
    const image = h("img", { src: href, alt: file.name, loading: "lazy" });
    return h(".image", h("a", { href, target: "_blank" }, image), link);
  }
  return files.length && h(".files", files.map(shown));
}

/** Add files to a draft. Those past a limit are refused before they are read. */
export function addFiles(id, files) {
  const refuse = (message) => complain(new Refusal("too_large", message));
  const large = files.find(({ size }) => size > FILE_BYTES);
  if (large) return refuse(`${large.name} is past the limit of ${byteSize(FILE_BYTES)} for a file.`);
  if (draftOf(id).files.length + files.length > FILES)
    return refuse(`An entry holds at most ${FILES} files.`);
  for (const file of files) {
    attach(id, file)
      .then((saved) => saved || refuse(`The browser could not read or keep ${file.name}.`))
      .then(redraw);
  }
  redraw();
}

export function attachButton(add) {
  function onchange({ target }) {
    add([...target.files]);
    target.value = "";
  }
  const open = ({ currentTarget }) => currentTarget.nextSibling.click();
  return [
    iconButton("clip", "Attach files", open),
    h("input", { type: "file", multiple: true, hidden: true, onchange }),
  ];
}

export function draftFiles(id) {
  function chip(file) {
    const remove = () => (detach(id, file), redraw());
    return h(
      "span.file",
      { "data-key": file.id, "aria-busy": `${isSaving(file)}` },
      label(file),
      !isSending(id) && iconButton("cross", `Remove ${file.name}`, remove),
    );
  }
  const { files } = draftOf(id);
  return files.length && h(".files", files.map(chip));
}

// A file may be dropped anywhere on a box's card or room. A drop elsewhere is stopped, since the browser
// would leave the console to show the file.
for (const name of ["dragover", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    const area = event.target.closest(".composer, article, .talk");
    const input = area?.querySelector("input[type=file]");
    event.dataTransfer.dropEffect = input ? "copy" : "none";
    if (!input || name !== "drop") return;
    input.files = event.dataTransfer.files;
    input.dispatchEvent(new Event("change"));
  });
}
