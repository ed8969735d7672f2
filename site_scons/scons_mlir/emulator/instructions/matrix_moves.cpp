// ldmatrix, stmatrix and movmatrix, and wmma's loads and stores.

#include "../machine/addresses.h"
#include "matrices.h"

#include <algorithm>
#include <string.h>

using namespace emulator;

namespace {

/// Of an 8 by 8 matrix of 16-bit elements: where one half of a lane's register lies.
struct Cell {
  u32 row, column;
};

Cell cellOf(u32 lane, u32 half, bool isTransposed) {
  const u32 along = lane % 4 * 2 + half;
  return isTransposed ? Cell{along, lane / 4} : Cell{lane / 4, along};
}

template <bool isStore, bool isTransposed>
void moveRows(Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWholeWarp(warp, instruction, lanes);
  const u32 count = instruction.constant;
  Places rows;
  locate(warp, instruction, lowBits(8 * count), rows);
  for (u32 matrix = 0; matrix < count; ++matrix) {
    char *words =
        warp.lanesOf<char>(isStore ? instruction.source(1 + matrix) : instruction.operands[matrix]);
    for (u32 half = 0; half < 2 * warpSize; ++half) {
      const auto [row, column] = cellOf(half / 2, half % 2, isTransposed);
      char *element = rows.of[8 * matrix + row] + 2 * column, *own = words + 2 * half;
      memcpy(isStore ? element : own, isStore ? own : element, 2);
    }
  }
}

void transpose(Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWholeWarp(warp, instruction, lanes);
  u16 rows[8][8], halves[2 * warpSize];
  memcpy(rows, warp.offered, sizeof rows);
  for (u32 half = 0; half < 2 * warpSize; ++half) {
    const auto [row, column] = cellOf(half / 2, half % 2, true);
    halves[half] = rows[row][column];
  }
  memcpy(warp.lanesOf(instruction.operands[0]), halves, sizeof halves);
}

void decodeRows(Decoder &d) {
  d.require({"m8n8"});
  d.require({"b16"});
  const bool isStore = d.is("stmatrix"), isTransposed = d.take("trans");
  const u32 count = 1 << d.require({"x1", "x2", "x4"});
  const Address address = d.address(isStore ? 0 : 1, d.takeSpace());
  if (d.itemsOf(isStore ? 1 : 0).size() != count)
    d.refuse();
  if (isStore) {
    const Slots words = readFragment(d, 1, types::b32);
    d.emitAccess(isTransposed ? moveRows<true, true> : moveRows<true, false>, Access::Store,
                 address, 16, {}, words);
    forWholeWarp(d, "stmatrix").constant = count;
    return;
  }
  Slots words(count);
  std::ranges::generate(words, [&] { return d.temporary(); });
  d.emitAccess(isTransposed ? moveRows<false, true> : moveRows<false, false>, Access::Load, address,
               16, words, {});
  forWholeWarp(d, "ldmatrix").constant = count;
  writeFragment(d, types::b32, words);
}

void decodeTranspose(Decoder &d) {
  for (const ptx::Name modifier : {"m8n8", "trans", "b16"})
    d.require({modifier});
  const Slot result = d.temporary();
  d.emit(transpose, {result}, {d.source(1, types::b32)});
  forWholeWarp(d, "movmatrix");
  d.assign(0, types::b32, result);
}

/// A matrix in memory is `lines` rows or columns, which lie a stride apart.
struct Tile {
  u32 lines, lineBytes, elementBytes, pieceBytes;
  /// Each position is by lines here.
  Layout layout;
};

/// Each lane moves one piece of a line at a time.
template <bool isStore>
void moveLines(Warp &warp, const Instruction &instruction, const Tile &tile, char *matrix) {
  const u64 start = warp.lanesOf<u64>(instruction.source(0))[0];
  const u64 stride = i64(i32(warp.lanesOf(instruction.source(1))[0])) * tile.elementBytes;
  const u32 piecesInLine = tile.lineBytes / tile.pieceBytes, pieces = tile.lines * piecesInLine;
  for (u32 first = 0; first < pieces; first += warpSize) {
    u64 bases[warpSize];
    for (u32 piece = first; piece < first + warpSize; ++piece)
      bases[piece - first] =
          start + piece / piecesInLine * stride + piece % piecesInLine * tile.pieceBytes;
    const u32 lanes = lowBits(std::min(pieces - first, warpSize));
    Places places;
    locate(warp, {instruction.site, lanes, bases}, places);
    for (const u32 lane : Each{lanes}) {
      char *own = matrix + (first + lane) * tile.pieceBytes;
      memcpy(isStore ? places.of[lane] : own, isStore ? own : places.of[lane], tile.pieceBytes);
    }
  }
}

template <bool isStore> void moveTile(Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWholeWarp(warp, instruction, lanes);
  const Tile &tile = *static_cast<const Tile *>(instruction.details.get());
  char matrix[32 * 16 * sizeof(u64)];
  if (!isStore)
    moveLines<false>(warp, instruction, tile, matrix);
  for (u32 next = 0; next < tile.layout.size(); ++next) {
    const u32 element = next / warpSize, lane = next % warpSize;
    char *own = warp.lanesOf<char>(isStore ? instruction.source(2 + element)
                                           : instruction.operands[element]) +
                lane * std::max(tile.elementBytes, 4u);
    char *place = matrix + tile.layout[next] * tile.elementBytes;
    memcpy(isStore ? place : own, isStore ? own : place, tile.elementBytes);
  }
  if (isStore)
    moveLines<true>(warp, instruction, tile, matrix);
}

void decodeTile(Decoder &d, bool isStore) {
  const int role = d.require({"a", "b", "c", "d"});
  const Shape shape = takeWmmaShape(d);
  const u32 rows = role == 1 ? shape.k : shape.m, columns = role == 0 ? shape.k : shape.n;
  const bool isByColumns = d.require({"row", "col"});
  const Address address = d.address(isStore ? 0 : 1, d.takeSpace());
  const Type type = d.takeType();
  const u32 lineLength = isByColumns ? rows : columns, lineBytes = lineLength * type.bytes();
  const Slot stride = d.operandCount() > 2 ? d.source(2, types::b32) : d.constant(lineLength);

  Slots elements =
      isStore ? readFragment(d, 1, type) : Slots(d.itemsOf(0).size() * packingOf(type));
  if (!type.bytes() || type.count > 1 || elements.size() * warpSize < rows * columns)
    d.refuse();
  Tile tile = {rows * columns / lineLength, lineBytes, type.bytes(), std::min(lineBytes, 16u),
               wmmaLayout(rows * columns, elements.size())};
  for (u16 &position : tile.layout)
    position = isByColumns ? position % columns * rows + position / columns : position;
  if (isStore) {
    elements.insert(elements.begin(), stride);
    d.emitAccess(moveTile<true>, Access::Store, address, tile.pieceBytes, {}, elements);
  } else {
    std::ranges::generate(elements, [&] { return d.temporary(type.isWide()); });
    d.emitAccess(moveTile<false>, Access::Load, address, tile.pieceBytes, elements, {stride});
  }
  forWholeWarp(d, isStore ? "wmma.store" : "wmma.load").details = std::make_shared<Tile>(tile);
  if (!isStore)
    writeFragment(d, type, elements);
}

} // namespace

bool emulator::decodeMatrixMove(Decoder &d) {
  if (d.isAny({"ldmatrix", "stmatrix"}))
    decodeRows(d);
  else if (d.is("movmatrix"))
    decodeTranspose(d);
  else if (const int step = d.is("wmma") ? d.choose({"load", "store"}) : -1; step >= 0)
    decodeTile(d, step);
  else
    return false;
  return true;
}
