// Coloured code. Only the lines in sight are in the page, so it has a search box of its own.

const LINE_HEIGHT = 18; // as in style.css
const CONTEXT = 3; // unchanged lines that stay around a change
const TOKEN =
  /(?<comment>\/\/.*|# .*)|(?<string>"(?:[^"\\]|\\.)*")|(?<symbol>[@^#][\w.$-]+)|(?<value>%[\w.$-]+|\b[xyz]mm\d+)|(?<op>\b[a-z_]\w*\.[a-z_][\w.]*|^ +[a-z][\w.]*)/g;

class Listing {
  #rows = [];
  #found = null;
  #latest = null;

  constructor(container, tools) {
    this.container = Object.assign(container, { className: "listing", tabIndex: 0 });
    this.inSight = element("div", {});
    this.whole = element("div", {}, this.inSight);
    container.append(this.whole);
    container.onscroll = () => this.#draw();
    new ResizeObserver(() => this.#draw()).observe(container);
    const search = element("input", { type: "search", placeholder: "Find (Enter)", ariaLabel: "Find" });
    search.onkeydown = ({ key }) => {
      search.classList.toggle("missing", key === "Enter" && !this.#findNext(search.value));
    };
    tools.append(search);
  }

  // Resolves to the rows, or to nothing if something else was asked for meanwhile.
  async show(promisedRows) {
    this.#latest = promisedRows;
    this.container.ariaBusy = true;
    const rows = await promisedRows;
    if (this.#latest !== promisedRows) return null;
    this.#rows = rows.some((row) => row.kind) ? foldUnchanged(rows) : rows;
    this.container.scrollTo(0, 0);
    this.#draw();
    this.container.ariaBusy = false;
    return rows;
  }

  #draw() {
    this.whole.style.height = `${this.#rows.length * LINE_HEIGHT}px`;
    const first = Math.floor(this.container.scrollTop / LINE_HEIGHT);
    const rows = this.#rows.slice(first, first + this.container.clientHeight / LINE_HEIGHT + 2);
    this.inSight.style.top = `${first * LINE_HEIGHT}px`;
    this.inSight.replaceChildren(...rows.map((row) => this.#line(row)));
  }

  #line(row) {
    const line = element("div", { className: `line ${row.kind}` }, ...coloured(row.text));
    line.classList.toggle("found", row === this.#found);
    line.dataset.number = `${row.number ?? ""} ${{ added: "+", removed: "-" }[row.kind] ?? " "}`;
    if (row.folded) line.onclick = () => this.#unfold(row);
    return line;
  }

  #unfold(fold) {
    this.#rows = this.#rows.flatMap((row) => (row === fold ? row.folded : row));
    this.#draw();
  }

  #findNext(text) {
    const matches = (row) => (row.folded ? row.folded.some(matches) : row.text.includes(text));
    const start = this.#rows.indexOf(this.#found);
    const row = this.#rows.find((row, at) => at > start && matches(row)) ?? this.#rows.find(matches);
    if (!row) return false;
    this.#found = row.folded?.find(matches) ?? row;
    if (row.folded) this.#unfold(row);
    this.container.scrollTop = (this.#rows.indexOf(this.#found) - CONTEXT) * LINE_HEIGHT;
    this.#draw();
    return true;
  }
}

const plainRows = (lines) => lines.map((text, at) => ({ kind: "", number: at + 1, text }));

function foldUnchanged(rows) {
  const shown = [];
  rows.forEach((row, at) => {
    const isNearChange = rows.slice(Math.max(at - CONTEXT, 0), at + CONTEXT + 1).some((near) => near.kind);
    if (isNearChange) shown.push(row);
    else if (shown.at(-1)?.folded) shown.at(-1).folded.push(row);
    else shown.push({ kind: "folded", folded: [row] });
  });
  return shown.flatMap((row) => {
    if (!row.folded || row.folded.length <= CONTEXT) return row.folded ?? row;
    return { ...row, text: `… ${count(row.folded.length)} unchanged lines` };
  });
}

function coloured(text) {
  const pieces = [];
  let end = 0;
  for (const token of text.matchAll(TOKEN)) {
    const className = Object.keys(token.groups).find((name) => token.groups[name]);
    pieces.push(text.slice(end, token.index), element("span", { className }, token[0]));
    end = token.index + token[0].length;
  }
  return [...pieces, text.slice(end)];
}

