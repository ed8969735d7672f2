// The view of one stage: what it does, its output, and what it changed.

function stagesView() {
  const listing = new Listing(byId("stage-listing"), byId("stage-tools"));
  let mode = "Changes";
  drawGraph(build.steps);

  async function rowsOf(step, input) {
    if (step.text === null) return [{ kind: "", text: `// ${step.file} is a binary file.` }];
    const lines = await unpackLines(step.text);
    if (!input) return plainRows(lines);
    return difference(await unpackLines(input.text), lines, byId("renumbering").checked);
  }

  async function show(position = Math.max(build.steps.findIndex(comparableInput), 0)) {
    const step = build.steps[position];
    const input = comparableInput(step);
    const compared = mode === "Changes" ? input : null;
    markChosen(byId("graph"), position);
    const facts = [step.file, ...step.toolchains].join(" · ");
    byId("stage-title").replaceChildren(step.name, element("small", {}, facts));
    byId("stage-work").replaceChildren(...step.work.map((pass) => element("code", {}, pass)));
    const modes = input ? ["Changes", "Output"] : ["Output"];
    showChoices(byId("stage-modes"), modes, input ? mode : "Output", (chosen) => {
      mode = chosen;
      show(position);
    });
    byId("renumbering").onchange = () => show(position);
    byId("renumbering").parentNode.hidden = !compared;
    byId("stage-changes").replaceChildren();
    const rows = await listing.show(rowsOf(step, compared));
    if (rows && compared) byId("stage-changes").append(...changesIn(rows), ` against ${input.name}`);
  }
  return show;
}

// The text that a step started from, if it is in the same language.
function comparableInput(step) {
  const language = ({ file, text }) => text !== null && file.split(".").at(-1);
  const inputs = step.inputs.map((position) => build.steps[position]);
  return language(step) && inputs.find((input) => language(input) === language(step));
}

function changesIn(rows) {
  const lines = (kind) => count(rows.filter((row) => row.kind === kind).length);
  return [
    element("b", { className: "plus" }, `+${lines("added")}`),
    " ",
    element("b", { className: "minus" }, `−${lines("removed")}`),
  ];
}

