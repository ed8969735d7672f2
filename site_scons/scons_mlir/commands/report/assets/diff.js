// The difference between two lists of lines. A model repeats its layers, so few lines are unique:
// lines that are equally frequent on both sides anchor the comparison, and the gaps between anchors
// are compared exactly.

const LARGEST_EXACT = 250_000; // pairs of lines

// Rows of { kind, number, text }, where kind is "", "added" or "removed".
function difference(before, after, ignoreRenumbering) {
  const ids = new Map();
  const identify = (line) => ids.get(line) ?? ids.set(line, ids.size).size - 1;
  const [a, b] = [before, after].map((lines) =>
    (ignoreRenumbering ? withoutNames(lines) : lines).map(identify),
  );
  const partners = new Int32Array(a.length).fill(-1);
  const gaps = [[0, a.length, 0, b.length]];
  while (gaps.length) matchGap(a, b, gaps.pop(), partners, gaps);

  const rows = [];
  let next = 0;
  const addUntil = (end) => {
    while (next < end) rows.push({ kind: "added", text: after[next], number: ++next });
  };
  partners.forEach((partner, i) => {
    if (partner < 0) return rows.push({ kind: "removed", text: before[i], number: i + 1 });
    addUntil(partner);
    rows.push({ kind: "", text: after[next], number: ++next });
  });
  addUntil(after.length);
  return rows;
}

// One new op renames every later value, and one new affine map every later alias.
function withoutNames(lines) {
  const aliases = new Map(lines.map((line) => /^(#\w+) = (.*)/.exec(line)?.slice(1) ?? []));
  const rename = (name) => (name[0] === "#" ? (aliases.get(name) ?? name) : name[0]);
  return lines.map((line) => line.trim().replace(/[%^][\w.$-]+|#\w+/g, rename));
}

function matchGap(a, b, [i, iEnd, j, jEnd], partners, gaps) {
  while (i < iEnd && j < jEnd && a[i] === b[j]) partners[i++] = j++;
  while (i < iEnd && j < jEnd && a[iEnd - 1] === b[jEnd - 1]) partners[--iEnd] = --jEnd;
  if (i === iEnd || j === jEnd) return;
  const [left, right] = [a.slice(i, iEnd), b.slice(j, jEnd)];
  const isSmall = left.length * right.length <= LARGEST_EXACT;
  const pairs = isSmall ? commonSubsequence(left, right) : longestRising(anchors(left, right));
  for (const [x, y] of pairs) partners[i + x] = j + y;
  if (isSmall || !pairs.length) return;
  let [lastX, lastY] = [-1, -1];
  for (const [x, y] of [...pairs, [left.length, right.length]]) {
    gaps.push([i + lastX + 1, i + x, j + lastY + 1, j + y]);
    [lastX, lastY] = [x, y];
  }
}

function commonSubsequence(a, b) {
  const width = b.length + 1;
  const longest = new Uint16Array((a.length + 1) * width);
  for (let x = a.length - 1; x >= 0; x--) {
    for (let y = b.length - 1; y >= 0; y--) {
      const at = x * width + y;
      longest[at] = a[x] === b[y] ? longest[at + width + 1] + 1 : Math.max(longest[at + width], longest[at + 1]);
    }
  }
  const pairs = [];
  for (let x = 0, y = 0; x < a.length && y < b.length; ) {
    if (a[x] === b[y]) pairs.push([x++, y++]);
    else if (longest[(x + 1) * width + y] >= longest[x * width + y + 1]) x++;
    else y++;
  }
  return pairs;
}

// Pairs the nth occurrence of a line with its nth on the other side. Lines whose counts differ are
// a last resort, as their pairs drift apart.
function anchors(a, b) {
  const [inA, inB] = [a, b].map((ids) => Map.groupBy(ids.keys(), (position) => ids[position]));
  const shared = [...inA.keys()].filter((id) => inB.has(id));
  const balanced = shared.filter((id) => inA.get(id).length === inB.get(id).length);
  const pairsOf = (id) => inA.get(id).slice(0, inB.get(id).length).map((x, n) => [x, inB.get(id)[n]]);
  return (balanced.length ? balanced : shared).flatMap(pairsOf).sort(([x], [other]) => x - other);
}

// The longest run of pairs whose second members rise too, by patience sorting.
function longestRising(pairs) {
  const tops = [];
  for (const pair of pairs) {
    let [low, high] = [0, tops.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (tops[middle].pair[1] < pair[1]) low = middle + 1;
      else high = middle;
    }
    tops[low] = { pair, previous: tops[low - 1] };
  }
  const run = [];
  for (let link = tops.at(-1); link; link = link.previous) run.push(link.pair);
  return run.reverse();
}

