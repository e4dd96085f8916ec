// The files that the agent changed, as a diff.

import { element } from "./dom.js";
import { counted, note } from "./pieces.js";

const LINE_KINDS = { "+": "added", "-": "deleted", " ": "same", "\\": "remark" };

function diffLine([sign, text]) {
  return element(`div.line.${LINE_KINDS[sign]}`, element("span", sign), element("pre.searched", text));
}

function fileDiff({ path, kind, note: remark, hunks, cut_lines: cut }) {
  const title = element(
    "summary",
    element("code.searched", path),
    element(`span.tag.${kind}`, kind),
    remark && element("small.muted", remark),
  );
  const lines = hunks.map((hunk) => [
    kind === "changed" && element("pre.hunk", hunk.header),
    hunk.lines.map(diffLine),
  ]);
  const made = element(
    "details.file",
    title,
    lines,
    cut > 0 && element("pre.hunk", `${counted(cut, "more line")} not shown`),
  );
  return Object.assign(made, { open: true });
}

export function filesView({ files, files_note: omitted }) {
  const absence = files ? !files.length && "The agent changed no file." : "This trial's files were not kept.";
  return element("div.files", note(absence), files?.map(fileDiff), note(omitted));
}
