// Orders a function's blocks so that a warp's lanes stay together if the earliest always run first.
//
// A block comes after those that lead to it, and a loop's blocks come together. Each loop ends in
// one instruction that all its turns pass, so that no lane runs ahead into the next turn.

#include "draft.h"

#include <algorithm>

using namespace emulator;

namespace {

constexpr u32 none = ~0u;

struct BasicBlock {
  u32 begin, end;
  u32 taken = none, following = none;
  std::vector<u32> predecessors = {};
  u32 rank = none; ///< In reverse postorder.
  /// The first blocks of the loops around it, the outermost first.
  std::vector<u32> loops = {};
  u32 start = 0, latch = 0; ///< Positions in the new code.
};

bool endsFunction(const Instruction &instruction) {
  return instruction.flow == Flow::Exit || instruction.flow == Flow::Return;
}

std::vector<BasicBlock> splitBlocks(const std::vector<Instruction> &code) {
  std::vector<u32> blockAt(code.size() + 1, none);
  blockAt[0] = blockAt.back() = 0;
  for (u32 position = 0; position < code.size(); ++position) {
    if (code[position].flow == Flow::Branch)
      blockAt[code[position].target] = 0;
    if (code[position].flow == Flow::Branch || endsFunction(code[position]))
      blockAt[position + 1] = 0;
  }
  std::vector<BasicBlock> blocks;
  for (u32 begin = 0, end = 1; begin < code.size(); ++end)
    if (blockAt[end] != none) {
      blockAt[begin] = blocks.size();
      blocks.push_back({begin, end});
      begin = end;
    }
  for (BasicBlock &block : blocks) {
    const Instruction &last = code[block.end - 1];
    if (last.flow == Flow::Branch)
      block.taken = blockAt[last.target];
    if (last.guard || (last.flow != Flow::Branch && !endsFunction(last)))
      block.following = blockAt[block.end];
  }
  return blocks;
}

/// The blocks that can be reached. An unrolled kernel has too many of them for recursion.
std::vector<u32> reversePostorder(std::vector<BasicBlock> &blocks) {
  std::vector<u32> path = {0}, finished;
  std::vector<bool> seen(blocks.size());
  seen[0] = true;
  const auto isNew = [&](u32 block) { return block != none && !seen[block]; };
  while (!path.empty()) {
    const BasicBlock &block = blocks[path.back()];
    if (const u32 next = isNew(block.taken) ? block.taken : block.following; isNew(next)) {
      seen[next] = true;
      path.push_back(next);
    } else {
      finished.push_back(path.back());
      path.pop_back();
    }
  }
  std::ranges::reverse(finished);
  for (u32 rank = 0; rank < finished.size(); ++rank) {
    BasicBlock &block = blocks[finished[rank]];
    block.rank = rank;
    for (const u32 successor : {block.taken, block.following})
      if (successor != none)
        blocks[successor].predecessors.push_back(finished[rank]);
  }
  return finished;
}

void markLoop(std::vector<BasicBlock> &blocks, u32 header) {
  const auto isLater = [&](u32 block) { return blocks[block].rank >= blocks[header].rank; };
  if (std::ranges::none_of(blocks[header].predecessors, isLater))
    return;
  for (std::vector<u32> pending = {header}; !pending.empty();) {
    const u32 number = pending.back();
    pending.pop_back();
    BasicBlock &block = blocks[number];
    if (isLater(number) && (block.loops.empty() || block.loops.back() != header)) {
      block.loops.push_back(header);
      pending.insert(pending.end(), block.predecessors.begin(), block.predecessors.end());
    }
  }
}

std::vector<u32> orderBlocks(std::vector<BasicBlock> &blocks) {
  std::vector<u32> order = reversePostorder(blocks);
  for (const u32 header : order)
    markLoop(blocks, header);
  std::vector<std::vector<u32>> keys(blocks.size());
  for (const u32 number : order) {
    for (const u32 header : blocks[number].loops)
      keys[number].push_back(blocks[header].rank);
    keys[number].push_back(blocks[number].rank);
  }
  std::ranges::sort(order, [&](u32 one, u32 other) { return keys[one] < keys[other]; });
  return order;
}

} // namespace

void emulator::arrange(std::vector<Instruction> &code, std::vector<Site> &sites) {
  std::vector<BasicBlock> blocks = splitBlocks(code);
  const std::vector<u32> order = orderBlocks(blocks);
  std::vector<Instruction> arranged;
  struct Edge {
    u32 branch, from, to;
  };
  std::vector<Edge> edges;
  for (u32 turn = 0; turn < order.size(); ++turn) {
    const u32 number = order[turn], next = turn + 1 < order.size() ? order[turn + 1] : none;
    BasicBlock &block = blocks[number];
    block.start = arranged.size();
    for (u32 position = block.begin; position < block.end; ++position) {
      sites[code[position].site].isInLoop = !block.loops.empty();
      arranged.push_back(std::move(code[position]));
    }
    if (block.taken != none)
      edges.push_back({u32(arranged.size() - 1), number, block.taken});
    std::vector<u32> ending = block.loops;
    if (next != none)
      std::erase_if(ending, [&](u32 loop) { return std::ranges::count(blocks[next].loops, loop); });
    if (block.following != none && (block.following != next || !ending.empty())) {
      edges.push_back({u32(arranged.size()), number, block.following});
      arranged.push_back({.flow = Flow::Branch});
    }
    for (; !ending.empty(); ending.pop_back()) {
      blocks[ending.back()].latch = arranged.size();
      arranged.push_back({.flow = Flow::Loop, .target = blocks[ending.back()].start});
    }
  }
  for (const auto [branch, from, to] : edges)
    arranged[branch].target =
        blocks[to].rank <= blocks[from].rank ? blocks[to].latch : blocks[to].start;
  code = std::move(arranged);
}
