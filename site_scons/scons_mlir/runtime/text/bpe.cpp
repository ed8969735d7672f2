#include "bpe.h"

#include "scons_mlir/error.h"
#include "utf8.h"

#include <queue>

namespace scons_mlir::text {
namespace {

std::string byteToken(unsigned byte) {
  const char *digits = "0123456789ABCDEF";
  return {'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'};
}

void refuseOtherModels(const Json &model) {
  // Early files name no type; only BPE has merges.
  if (const Json *type = model.find("type"); type && type->string() != "BPE")
    refuse("model type", type->string(), "BPE");
  if (const Json *dropout = model.find("dropout"); dropout && dropout->number() != 0)
    fail("'dropout' is not supported; set it to null");
  for (const char *name : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (const Json *affix = model.find(name); affix && !affix->string().empty())
      refuse(name, affix->string(), "none");
}

/// A merge is written as ["left", "right"] or, in older files, as "left right".
std::pair<std::string, std::string> readPair(const Json &merge) {
  if (!merge.isString()) {
    if (merge.items().size() != 2)
      fail("a merge has ", merge.items().size(), " parts instead of 2");
    return {merge.items()[0].string(), merge.items()[1].string()};
  }
  const std::string &line = merge.string();
  const size_t space = line.find(' ');
  if (space == std::string::npos || space != line.rfind(' '))
    fail("the merge '", line, "' is not two tokens with a space between them");
  return {line.substr(0, space), line.substr(space + 1)};
}

} // namespace

Bpe::Bpe(const Json &model)
    : fuseUnknown(model.flag("fuse_unk", false)),
      wholeWordsFirst(model.flag("ignore_merges", false)) {
  refuseOtherModels(model);
  readVocabulary(model["vocab"]);
  readMerges(model["merges"]);
  if (const Json *token = model.find("unk_token"))
    unknownToken = token->string();
  const bool byteFallback = model.flag("byte_fallback", false);
  for (unsigned byte = 0; byte < idOfByte.size(); ++byte)
    idOfByte[byte] = byteFallback ? idOf(byteToken(byte)) : noToken;
}

void Bpe::readVocabulary(const Json &vocabulary) {
  idOfToken.reserve(vocabulary.members().size());
  for (const Json &entry : vocabulary.members()) {
    const size_t id = entry.index();
    if (id >= tokenOfId.size())
      tokenOfId.resize(id + 1);
    tokenOfId[id] = &idOfToken.insert_or_assign(entry.name(), id).first->first;
  }
}

void Bpe::readMerges(const Json &list) {
  merges = MergeTable(list.items().size());
  uint32_t rank = 0;
  for (const Json &merge : list.items()) {
    if (merge.isString() && merge.string().starts_with("#version"))
      continue;
    const auto [left, right] = readPair(merge);
    const char *role = "a merge's token";
    const int32_t leftId = requireId(left, role), rightId = requireId(right, role);
    merges.set(leftId, rightId, {rank++, requireId(left + right, role)});
  }
}

int32_t Bpe::idOf(const std::string &token) const {
  const auto found = idOfToken.find(token);
  return found == idOfToken.end() ? noToken : found->second;
}

int32_t Bpe::requireId(const std::string &token, const char *role) const {
  const int32_t id = idOf(token);
  if (id == noToken)
    fail(role, " '", token, "' is not in the vocabulary");
  return id;
}

const std::string *Bpe::tokenOf(int32_t id) const {
  return id >= 0 && size_t(id) < tokenOfId.size() ? tokenOfId[id] : nullptr;
}

/// Appends nothing unless every byte has a token.
bool Bpe::appendByteTokens(std::string_view character, std::vector<int32_t> &ids) const {
  for (const unsigned char byte : character)
    if (idOfByte[byte] == noToken)
      return false;
  for (const unsigned char byte : character)
    ids.push_back(idOfByte[byte]);
  return true;
}

std::vector<int32_t> Bpe::characterTokens(std::string_view word) const {
  std::vector<int32_t> tokens;
  // As in the library, an unknown token waits for the next known character, so byte tokens pass it.
  bool unknownWaits = false;
  const auto releaseUnknown = [&] {
    if (unknownWaits)
      tokens.push_back(requireId(unknownToken, "the tokenizer's unk_token"));
    unknownWaits = false;
  };
  while (!word.empty()) {
    const std::string character(firstCharacter(word));
    word.remove_prefix(character.size());
    if (const int32_t id = idOf(character); id != noToken) {
      releaseUnknown();
      tokens.push_back(id);
    } else if (!appendByteTokens(character, tokens) && !unknownToken.empty()) {
      if (!fuseUnknown)
        releaseUnknown();
      unknownWaits = true;
    }
  }
  releaseUnknown();
  return tokens;
}

/// Merges the best-ranked pair, leftmost first, until none is left. The tokens form a linked list:
/// a merge puts its result in the left token's place and `noToken` in the right one's.
void Bpe::applyMerges(std::vector<int32_t> &tokens) const {
  const size_t end = tokens.size();
  std::vector<size_t> next(end), previous(end);
  for (size_t i = 0; i < end; ++i) {
    next[i] = i + 1;
    previous[i] = i > 0 ? i - 1 : end;
  }
  const auto mergeAt = [&](size_t left) -> const Merge * {
    if (left == end || tokens[left] == noToken || next[left] == end)
      return nullptr;
    return merges.find(tokens[left], tokens[next[left]]);
  };

  using Candidate = std::pair<uint32_t, size_t>; // Rank, then position.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto propose = [&](size_t left) {
    if (const Merge *merge = mergeAt(left))
      candidates.emplace(merge->rank, left);
  };
  for (size_t i = 0; i < end; ++i)
    propose(i);

  while (!candidates.empty()) {
    const auto [rank, left] = candidates.top();
    candidates.pop();
    const Merge *merge = mergeAt(left);
    if (!merge || merge->rank != rank) // An earlier merge took one of the pair.
      continue;
    const size_t right = next[left];
    tokens[left] = merge->result;
    tokens[right] = noToken;
    next[left] = next[right];
    if (next[left] != end)
      previous[next[left]] = left;
    propose(previous[left]);
    propose(left);
  }
  std::erase(tokens, noToken);
}

void Bpe::encode(const std::string &word, std::vector<int32_t> &ids) const {
  if (const int32_t id = wholeWordsFirst ? idOf(word) : noToken; id != noToken)
    return ids.push_back(id);
  std::vector<int32_t> tokens = characterTokens(word);
  applyMerges(tokens);
  ids.insert(ids.end(), tokens.begin(), tokens.end());
}

} // namespace scons_mlir::text
