// The steps as a table, with their dependencies drawn beside it as git draws branches.

const ROW_HEIGHT = 26; // as in style.css
const LANE_WIDTH = 13;

const statusOf = (step) => (step.seconds === null ? "" : step.cached ? "cached" : "built");

function drawGraph(steps) {
  const lanes = assignLanes(steps);
  const width = (Math.max(...lanes) + 2) * LANE_WIDTH;
  const slowest = Math.max(...steps.map((step) => step.seconds), 0.001);
  const rows = steps.map((step, position) => {
    const time = cell(step.seconds === null ? "" : `${step.seconds.toFixed(2)} s`, "number timed");
    time.style.setProperty("--share", `${(100 * step.seconds) / slowest}%`);
    const status = cell(statusOf(step), statusOf(step));
    return linkedRow("stages", position, step.name, time, cell(formatSize(step.size), "number"), status);
  });
  const titles = [heading("Stage"), heading("Time", "number"), heading("Size", "number"), heading("Status")];
  rows.unshift(element("tr", {}, ...titles));
  for (const row of rows) row.firstChild.style.paddingLeft = `${width}px`;
  byId("graph").append(element("table", {}, ...rows), drawEdges(steps, lanes, width));
}

// A step holds its lane until its last reader, which may take the lane over.
function assignLanes(steps) {
  const heldUntil = [];
  return steps.map((_, position) => {
    let lane = heldUntil.indexOf(position);
    if (lane < 0) lane = heldUntil.findIndex((last) => last < position);
    if (lane < 0) lane = heldUntil.length;
    heldUntil[lane] = Math.max(position, steps.findLastIndex((step) => step.inputs.includes(position)));
    return lane;
  });
}

function drawEdges(steps, lanes, width) {
  const shape = (tag, attributes) => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    return made;
  };
  const x = (position) => (lanes[position] + 1) * LANE_WIDTH;
  const y = (position) => (position + 0.5) * ROW_HEIGHT;
  const drawing = shape("svg", { width, height: steps.length * ROW_HEIGHT });
  steps.forEach((step, to) => {
    const bend = y(to - 0.5);
    for (const from of step.inputs) {
      const d = `M${x(from)},${y(from)} V${y(to - 1)} C${x(from)},${bend} ${x(to)},${bend} ${x(to)},${y(to)}`;
      drawing.prepend(shape("path", { d }));
    }
    drawing.append(shape("circle", { cx: x(to), cy: y(to), r: 4, class: statusOf(step) }));
  });
  return drawing;
}

