// Barriers, and the instructions in which a warp's lanes exchange words.

#include "instructions.h"

#include <algorithm>
#include <immintrin.h>

using namespace emulator;
using types::b32, types::pred;

namespace {

enum Shuffle { Up, Down, Butterfly, Index };

/// `table[index]` for 32 of each. Permutations are much faster than the processor's gather.
void lookUp(const u32 *table, const u32 *indices, u32 *found) {
  const auto *quarters = reinterpret_cast<const __m256 *>(table);
  for (u32 first = 0; first < warpSize; first += 8) {
    const __m256i index = *reinterpret_cast<const __m256i *>(indices + first);
    const __m256 isOdd = __m256(_mm256_slli_epi32(index, 28)),
                 isLate = __m256(_mm256_slli_epi32(index, 27));
    const auto half = [&](u32 quarter) {
      return _mm256_blendv_ps(_mm256_permutevar8x32_ps(quarters[quarter], index),
                              _mm256_permutevar8x32_ps(quarters[quarter + 1], index), isOdd);
    };
    *reinterpret_cast<__m256 *>(found + first) = _mm256_blendv_ps(half(0), half(2), isLate);
  }
}

template <Shuffle mode> void shuffle(Warp &warp, const Instruction &instruction, u32 lanes) {
  u32 *taken = warp.lanesOf(instruction.operands[0]),
      *isValid = warp.lanesOf(instruction.operands[1]);
  const u32 *steps = warp.lanesOf(instruction.source(1)),
            *limits = warp.lanesOf(instruction.source(2));
  alignas(32) u32 from[warpSize] = {}, words[warpSize];
  forLanes(lanes, [&](u32 lane) {
    const u32 step = steps[lane] % 32, segment = limits[lane] >> 8 & 31;
    const i32 limit = (lane & segment) | (limits[lane] & 31 & ~segment);
    const i32 wanted = mode == Up          ? lane - step
                       : mode == Down      ? lane + step
                       : mode == Butterfly ? lane ^ step
                                           : (lane & segment) | (step & ~segment);
    const bool isInRange = mode == Up ? wanted >= limit : wanted <= limit;
    from[lane] = isInRange ? wanted : lane;
    isValid[lane] = isInRange;
  });
  lookUp(warp.offered, from, words);
  const u32 partners = warp.partners;
  forLanes(lanes,
           [&](u32 lane) { taken[lane] = partners >> from[lane] & 1 ? words[lane] : poison; });
}

template <typename Result>
void give(Warp &warp, const Instruction &instruction, u32 lanes, Result result) {
  u32 *results = warp.lanesOf(instruction.operands[0]);
  forLanes(lanes, [&](u32 lane) { results[lane] = result(lane); });
}

void ballot(Warp &warp, const Instruction &instruction, u32 lanes) {
  const u32 votes = warp.partners & ~lanesWith(warp.offered, 0);
  give(warp, instruction, lanes, [&](u32) { return votes; });
  u32 *voters = warp.lanesOf(instruction.operands[1]);
  forLanes(lanes, [&](u32 lane) { voters[lane] = warp.partners; });
}

void match(Warp &warp, const Instruction &instruction, u32 lanes) {
  for (const u32 lane : Each{lanes})
    warp.lanesOf(instruction.operands[0])[lane] =
        warp.partners & lanesWith(warp.offered, warp.offered[lane]);
}

enum class Reduction { Add, And, Or, Xor, Least, Greatest };

/// `sign` is the bit that makes the words signed, or 0.
u32 reduced(Reduction reduction, u32 one, u32 other, u32 sign) {
  switch (reduction) {
    // clang-format off
  case Reduction::Add: return one + other;
  case Reduction::And: return one & other;
  case Reduction::Or: return one | other;
  case Reduction::Xor: return one ^ other;
  case Reduction::Least: return std::min(one ^ sign, other ^ sign) ^ sign;
  case Reduction::Greatest: return std::max(one ^ sign, other ^ sign) ^ sign;
    // clang-format on
  }
}

void reduce(Warp &warp, const Instruction &instruction, u32 lanes) {
  const u32 sign = warp.lanesOf(instruction.source(1))[firstOf(lanes)];
  u32 total = warp.offered[firstOf(warp.partners)];
  for (const u32 lane : Each{warp.partners & (warp.partners - 1)})
    total = reduced(Reduction(instruction.constant), total, warp.offered[lane], sign);
  give(warp, instruction, lanes, [&](u32) { return total; });
}

void meetOnly(Warp &, const Instruction &, u32) {}

Slot maskOf(Decoder &d) {
  d.require({"sync"});
  return d.source(d.operandCount() - 1, b32);
}

/// To a register, or to a pair of one and a predicate.
void assignWithPredicate(Decoder &d, Slot word, Slot predicate) {
  const std::vector<ptx::Operand> destinations = d.itemsOf(0);
  for (u32 position = 0; position < destinations.size(); ++position)
    d.assign(destinations[position], position ? pred : b32, position ? predicate : word);
}

void decodeShuffle(Decoder &d) {
  constexpr Handler handlers[] = {shuffle<Up>, shuffle<Down>, shuffle<Butterfly>, shuffle<Index>};
  const Handler run = handlers[d.require({"up", "down", "bfly", "idx"})];
  d.require({"b32"});
  const Slots results = {d.temporary(), d.temporary()};
  emitMeeting(d, "shuffle", run, results, {d.source(1, b32), d.source(2, b32), d.source(3, b32)},
              maskOf(d));
  assignWithPredicate(d, results[0], results[1]);
}

/// The lanes whose predicate is true, and all that take part.
Slots vote(Decoder &d, const char *name, Slot predicate, Slot mask) {
  const Slots results = {d.temporary(), d.temporary()};
  emitMeeting(d, name, ballot, results, {predicate}, mask);
  return results;
}

void decodeVote(Decoder &d) {
  const int mode = d.require({"all", "any", "uni", "ballot"});
  const Slots votes = vote(d, "vote", d.source(1, pred), maskOf(d));
  const auto decide = [](u32 ayes, u32 voters, u32 mode) {
    return mode == 0 ? ayes == voters : mode == 1 ? ayes != 0 : ayes == voters || !ayes;
  };
  d.assign(0, d.takeType(),
           mode == 3 ? votes[0] : d.compute(decide, votes[0], votes[1], d.constant(mode)));
}

void decodeMatch(Decoder &d) {
  const bool needsAll = d.require({"any", "all"});
  const Type type = d.takeType();
  const Slot mask = maskOf(d), voters = vote(d, "match", d.constant(1), mask)[1];
  Slot alike = voters;
  for (const Slot word : unpacked(d, d.source(1, type), type.width(), type.width() / 32)) {
    const Slot found = d.temporary();
    emitMeeting(d, "match", match, {found}, {word}, mask);
    alike = d.compute([](u32 a, u32 b) { return a & b; }, alike, found);
  }
  const Slot allAreAlike = d.compute([](u32 a, u32 b) { return a == b; }, alike, voters);
  assignWithPredicate(d, needsAll ? selection(d, allAreAlike, voters, d.constant(0)) : alike,
                      allAreAlike);
}

void decodeReduction(Decoder &d) {
  const int reduction = d.require({"add", "and", "or", "xor", "min", "max"});
  const Type type = d.takeType();
  if (type.isFloat() || type.width() != 32)
    d.refuse();
  const Slot result = d.temporary(), sign = d.constant(u32(type.isSigned()) << 31);
  emitMeeting(d, "redux", reduce, {result}, {d.source(1, type), sign}, maskOf(d));
  d.last().constant = reduction;
  d.assign(0, type, result);
}

void decodeElection(Decoder &d) {
  const Slot voters = vote(d, "elect", d.constant(1), maskOf(d))[1];
  const Slot leader = d.compute([](u32 lanes) { return firstOf(lanes); }, voters);
  const Slot lane = readSpecialRegister(d, {.kind = ptx::Operand::Symbol, .name = "%laneid"});
  assignWithPredicate(d, leader, d.compute([](u32 a, u32 b) { return a == b; }, leader, lane));
}

void decodeActiveMask(Decoder &d) {
  const Slot result = d.temporary();
  d.emit([](Warp &warp, const Instruction &instruction,
            u32 lanes) { give(warp, instruction, lanes, [&](u32) { return lanes; }); },
         {result}, {});
  d.assign(0, d.takeType(), result);
}

enum Tally { Count, All, Any };

void readTally(Warp &warp, const Instruction &instruction, u32 lanes) {
  const u32 tally = instruction.constant == Count ? warp.votesFor
                    : instruction.constant == All ? warp.votesFor == warp.votes
                                                  : warp.votesFor != 0;
  give(warp, instruction, lanes, [&](u32) { return tally; });
}

void decodeBarrier(Decoder &d) {
  if (d.take("warp"))
    return emitMeeting(d, "warp barrier", meetOnly, {}, {d.constant(0)}, maskOf(d));
  d.ignore({"cta", "aligned"});
  if (d.take("cluster"))
    d.refuse();
  const int kind = d.require({"sync", "arrive", "red"});
  const bool reduces = kind == 2, isCounted = d.operandCount() > (reduces ? 3 : 1);
  const Slots sources = {d.source(reduces, b32),
                         isCounted ? d.source(reduces + 1, b32) : d.constant(0),
                         reduces ? d.source(d.operandCount() - 1, pred) : d.constant(0)};
  d.emit(nullptr, {}, sources).flow = kind == 1 ? Flow::Arrive : Flow::Barrier;
  if (!reduces)
    return;
  const Slot result = d.temporary();
  d.emit(readTally, {result}, {}).constant = d.require({"popc", "and", "or"});
  d.assign(0, d.takeType(), result);
}

} // namespace

void emulator::emitMeeting(Decoder &d, const char *name, Handler run, const Slots &results,
                           Slots sources, Slot mask) {
  sources.push_back(mask);
  Instruction &meeting = d.emit(run, results, sources);
  meeting.flow = Flow::Meet;
  meeting.name = name;
  meeting.origin = loadedOrigin; // lanes may pass addresses on
}

bool emulator::decodeCollective(Decoder &d) {
  const auto decoder = d.is("shfl")                  ? decodeShuffle
                       : d.isAny({"bar", "barrier"}) ? decodeBarrier
                       : d.is("vote")                ? decodeVote
                       : d.is("match")               ? decodeMatch
                       : d.is("redux")               ? decodeReduction
                       : d.is("elect")               ? decodeElection
                       : d.is("activemask")          ? decodeActiveMask
                                                     : nullptr;
  if (decoder)
    decoder(d);
  return decoder;
}
