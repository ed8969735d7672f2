// The view of ops: each dialect's count after each stage, and one stage's ops in full.

function opsView() {
  const dialectOf = (op) => op.split(".")[0];
  const positions = [...build.steps.keys()].filter((at) => Object.keys(build.steps[at].ops).length);
  const dialects = [...new Set(build.steps.flatMap((step) => Object.keys(step.ops).map(dialectOf)))];

  function row(position) {
    const { name, ops } = build.steps[position];
    const total = sum(Object.values(ops));
    const cells = dialects.map((dialect) => {
      const number = sum(Object.keys(ops).map((op) => (dialectOf(op) === dialect ? ops[op] : 0)));
      const made = cell(number ? count(number) : "", "number");
      const strength = 55 * Math.sqrt(number / total);
      made.style.background = `color-mix(in srgb, var(--accent) ${strength}%, transparent)`;
      return made;
    });
    return linkedRow("ops", position, name, cell(count(total), "number"), ...cells);
  }
  const titles = ["all", ...dialects].map((dialect) => heading(dialect, "number"));
  byId("dialects").append(element("tr", {}, heading("Stage"), ...titles), ...positions.map(row));

  return function show(position = positions[0] ?? 0) {
    const step = build.steps[position];
    const input = comparableInput(step);
    const opRow = (op) => {
      const number = step.ops[op] ?? 0;
      const change = input ? number - (input.ops[op] ?? 0) : 0;
      const signed = change ? `${change > 0 ? "+" : "−"}${count(Math.abs(change))}` : "";
      const colour = change > 0 ? "plus" : "minus";
      return element("tr", {}, cell(op), cell(count(number), "number"), cell(signed, `number ${colour}`));
    };
    markChosen(byId("dialects"), position);
    byId("ops-title").replaceChildren(step.name, element("small", {}, input ? `against ${input.name}` : ""));
    byId("op-counts").replaceChildren(
      element("tr", {}, heading("Op"), heading("Count", "number"), heading("Change", "number")),
      ...Object.keys({ ...step.ops, ...input?.ops }).map(opRow),
    );
  };
}

