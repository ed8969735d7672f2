// The view of kernels: a table to sort and filter, and one kernel's code.

const usesOf = (kernel) => sum(kernel.uses.map(([, places]) => places));

const KERNEL_COLUMNS = [
  { title: build.areFunctions ? "Function" : "Kernel", value: (kernel) => kernel.name },
  { title: "Uses", value: (kernel) => usesOf(kernel) || null, className: "number" },
  { title: "Schedule", value: (kernel) => kernel.schedule },
  { title: "Launch", value: (kernel) => kernel.launch },
  { title: "Registers", value: (kernel) => kernel.registers, className: "number" },
];

function kernelsView() {
  const { kernels } = build;
  const listing = new Listing(byId("kernel-listing"), byId("kernel-tools"));
  const order = [...kernels.keys()];
  let level = null;
  let chosen = null;

  function drawTable() {
    const wanted = byId("kernel-filter").value;
    const isWanted = (at) => `${kernels[at].name} ${kernels[at].schedule ?? ""}`.includes(wanted);
    const title = (column) =>
      heading(element("button", { onclick: () => sortBy(column) }, column.title), column.className);
    const row = (at) => {
      const cells = KERNEL_COLUMNS.slice(1).map((column) => cell(column.value(kernels[at]) ?? "–", column.className));
      return linkedRow("kernels", at, kernels[at].name, ...cells);
    };
    const titles = element("tr", {}, ...KERNEL_COLUMNS.map(title));
    byId("kernel-table").replaceChildren(titles, ...order.filter(isWanted).map(row));
    markChosen(byId("kernel-table"), chosen);
  }

  // Numbers go from the largest down, and text from A to Z.
  function sortBy({ value, className }) {
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = className === "number" ? (a, b) => b - a : collator.compare;
    order.sort((a, b) => compare(value(kernels[a]), value(kernels[b])));
    drawTable();
  }

  byId("no-kernels").hidden = !build.areFunctions;
  byId("kernel-filter").oninput = drawTable;
  sortBy(KERNEL_COLUMNS[1]);

  return async function show(position = order[0]) {
    const kernel = kernels[position];
    if (!kernel) return;
    markChosen(byId("kernel-table"), (chosen = position));
    const uses = kernel.uses.map(([caller, places]) => `${count(places)} in ${caller}`).join(", ");
    byId("kernel-title").textContent = kernel.name;
    byId("kernel-facts").textContent = [uses && `Uses: ${uses}`, kernel.resources].filter(Boolean).join(" · ");
    const [title, packed] = kernel.listings.find(([title]) => title === level) ?? kernel.listings.at(-1) ?? [];
    showChoices(byId("kernel-levels"), kernel.listings.map(([title]) => title), title, (next) => {
      level = next;
      show(position);
    });
    await listing.show(packed ? unpackLines(packed).then(plainRows) : []);
  };
}

