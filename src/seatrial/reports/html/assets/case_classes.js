// The cases behind one cell of a confusion matrix. A part that failed has the class named as its reason.
const trueClass = (part) => part.slice(part.indexOf(".recall.") + ".recall.".length);

function isInMatrixCell(item, { run, part, named, other_than: others }) {
  const judgments = (item.cells[run]?.rows ?? []).flatMap(judgmentsOf).filter((j) => j.criterion === part);
  const answers = judgments.map((j) => (j.status === "pass" ? trueClass(part) : j.reason));
  return answers.some((answer) => (named ? answer === named : !(others ?? "").split("\n").includes(answer)));
}

function matrixCellButton({ run, part, named }) {
  const onclick = () => {
    update({ run: null, part: null, named: null, other_than: null });
    renderMenus();
  };
  return el("button", `${runs[run]?.name}: expected ${trueClass(part)}, got ${named ?? "none of these"} ×`, { onclick });
}
