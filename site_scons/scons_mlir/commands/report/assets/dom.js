// Helpers that every view uses. Text enters the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const build = JSON.parse(byId("build").textContent);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const count = (number) => number.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const cell = (text, className = "") => element("td", { className }, text);
const heading = (text, className = "") => element("th", { className }, text);

// A row that leads to `#view/position`, by mouse or by keyboard.
function linkedRow(view, position, name, ...cells) {
  const link = element("a", { href: `#${view}/${position}`, title: name }, name);
  const row = element("tr", { onclick: () => (location.hash = link.hash) }, cell(link), ...cells);
  row.dataset.position = position;
  return row;
}

function markChosen(table, position) {
  for (const row of table.querySelectorAll("tr[data-position]")) {
    if (row.classList.toggle("chosen", Number(row.dataset.position) === position)) {
      row.scrollIntoView({ block: "nearest" });
    }
  }
}

function showChoices(container, titles, chosen, choose) {
  const button = (title) =>
    element("button", { className: title === chosen ? "chosen" : "", onclick: () => choose(title) }, title);
  container.replaceChildren(...titles.map(button));
}

function formatSize(bytes) {
  const [factor, unit] = [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"]].find(([least]) => bytes >= least) ?? [];
  return factor ? `${(bytes / factor).toFixed(1)} ${unit}` : `${bytes} B`;
}

async function unpackLines(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(stream).text()).trimEnd().split("\n");
}

