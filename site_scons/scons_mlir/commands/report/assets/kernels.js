// The view of kernels: a table to sort and filter, and one kernel's code.

const usesOf = (kernel) => sum(kernel.uses.map(([, places]) => places));

const percent = (share) => `${(100 * share).toFixed(0)}%`;
const perLaunch = (counts, name) => Math.round(counts[name] / counts.launches);

// A column of what the emulator counted. `value` gives null where there is nothing to show.
const counted = (title, value, format = count) => ({
  title,
  value: ({ counts }) => counts && value(counts),
  format,
  className: "number",
  isOptional: true,
});

const KERNEL_COLUMNS = [
  { title: build.areFunctions ? "Function" : "Kernel", value: (kernel) => kernel.name },
  { title: "Uses", value: (kernel) => usesOf(kernel) || null, className: "number" },
  { title: "Registers", value: (kernel) => kernel.registers, className: "number" },
  { title: "Spills", value: (kernel) => kernel.spills, format: formatSize, className: "number", isOptional: true },
  counted("Launches", (counts) => counts.launches),
  counted("Traffic", (counts) => counts.traffic, formatSize),
  counted("Sector use", (counts) => (counts.fetched ? counts.fetched_used / counts.fetched : null), percent),
  counted("Bank conflicts", (counts) => counts.bank_conflicts),
  { title: "Schedule", value: (kernel) => kernel.schedule },
  { title: "Launch", value: (kernel) => kernel.launch },
].filter(({ isOptional, value }) => !isOptional || build.kernels.some((kernel) => value(kernel) !== null));

function describeRun({ source, gaps, ...totals }) {
  const leftOut = gaps.map((gap) => `${gap}.`).join(" ");
  if (!source) return leftOut;
  const launches = `${count(totals.direct_launches)} direct launches, ${count(totals.graph_launches)} graph launches`;
  const copies = `${formatSize(totals.uploaded_bytes)} to the GPU and ${formatSize(totals.downloaded_bytes)} back`;
  return `${source}: ${launches}, ${count(totals.waits)} waits, ${copies}. ${leftOut}`;
}

function describeLaunch(counts) {
  const [reads, writes, traffic] = ["reads", "writes", "traffic"].map((name) => formatSize(perLaunch(counts, name)));
  const used = counts.traffic ? `, ${percent(counts.traffic_used / counts.traffic)} of it used` : "";
  const [shared, conflicts, inLoops] = ["shared_requests", "bank_conflicts", "bank_conflicts_in_loops"].map((name) =>
    count(perLaunch(counts, name)),
  );
  return (
    `Each launch: reads ${reads} · writes ${writes} · traffic ${traffic}${used} · ` +
    `${shared} requests to shared memory, with ${conflicts} bank conflicts (${inLoops} in loops)`
  );
}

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
      const cells = KERNEL_COLUMNS.slice(1).map(({ value, format = String, className }) => {
        const found = value(kernels[at]);
        return cell(found === null ? "–" : format(found), className);
      });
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
  byId("counted").textContent = describeRun(build.counted);
  byId("kernel-filter").oninput = drawTable;
  sortBy(KERNEL_COLUMNS[1]);

  return async function show(position = order[0]) {
    const kernel = kernels[position];
    if (!kernel) return;
    markChosen(byId("kernel-table"), (chosen = position));
    const uses = kernel.uses.map(([caller, places]) => `${count(places)} in ${caller}`).join(", ");
    byId("kernel-title").textContent = kernel.name;
    byId("kernel-facts").textContent = [uses && `Uses: ${uses}`, kernel.resources].filter(Boolean).join(" · ");
    byId("kernel-counts").textContent = kernel.counts ? describeLaunch(kernel.counts) : "";
    const [title, packed] = kernel.listings.find(([title]) => title === level) ?? kernel.listings.at(-1) ?? [];
    showChoices(byId("kernel-levels"), kernel.listings.map(([title]) => title), title, (next) => {
      level = next;
      show(position);
    });
    await listing.show(packed ? unpackLines(packed).then(plainRows) : []);
  };
}

