#include "added_tokens.h"

#include "utf8.h"

namespace scons_mlir::text {

AddedTokens::AddedTokens(const Json &file, const std::vector<SpecialToken> &named, const Bpe &model,
                         const Normalizer &normalizer) {
  // The library disregards the ids in the file: it numbers new tokens on from the vocabulary.
  std::unordered_map<std::string, int32_t> newIds;
  const auto idOf = [&](const std::string &content) {
    const int32_t id = model.idOf(content);
    return id != noToken ? id
                         : newIds.try_emplace(content, model.size() + newIds.size()).first->second;
  };
  const auto add = [&](const SpecialToken &given, bool isSpecial) {
    const int32_t id = idOf(given.content);
    tokens[id] = {.spelling = given.normalized ? normalizer.apply(given.content) : given.content,
                  .id = id,
                  .form = given.normalized ? Form::Normalized : Form::Raw,
                  .singleWord = given.singleWord,
                  .stripsLeft = given.stripsLeft,
                  .stripsRight = given.stripsRight};
    if (isSpecial)
      specials.insert(given.content);
  };
  if (const Json *list = file.find("added_tokens"))
    for (const Json &entry : list->items())
      if (!entry["content"].string().empty())
        add({"", entry["content"].string(), entry["normalized"].boolean(),
             entry["single_word"].boolean(), entry["lstrip"].boolean(), entry["rstrip"].boolean()},
            entry["special"].boolean());
  for (const SpecialToken &token : named)
    if (!tokens.contains(idOf(token.content)))
      add(token, true);
  for (const auto &[id, token] : tokens)
    if (!token.spelling.empty())
      byFirstByte[uint8_t(token.spelling[0])].push_back(&token);
}

const AddedTokens::Token *AddedTokens::longestAtStart(std::string_view text, Form form) const {
  const Token *longest = nullptr;
  for (const Token *token : byFirstByte[uint8_t(text[0])])
    if (token->form == form && text.starts_with(token->spelling) &&
        (!longest || token->spelling.size() > longest->spelling.size()))
      longest = token;
  return longest;
}

bool AddedTokens::touchesWord(std::string_view before, std::string_view after) const {
  return wordCharacter.occursIn(lastCharacter(before)) ||
         wordCharacter.occursIn(firstCharacter(after));
}

std::vector<AddedTokens::Segment> AddedTokens::split(std::string_view text, Form form) const {
  std::vector<Segment> segments;
  size_t covered = 0;
  for (size_t at = 0; at < text.size();) {
    const Token *token = longestAtStart(text.substr(at), form);
    if (!token) {
      ++at;
      continue;
    }
    size_t begin = at;
    size_t end = at += token->spelling.size();
    if (token->singleWord && touchesWord(text.substr(0, begin), text.substr(end)))
      continue;
    if (token->stripsLeft) {
      begin = std::max(begin, covered);
      while (begin > covered && space.occursIn(lastCharacter(text.substr(0, begin))))
        begin -= lastCharacter(text.substr(0, begin)).size();
    }
    while (token->stripsRight && space.occursIn(firstCharacter(text.substr(end))))
      end += firstCharacter(text.substr(end)).size();
    if (covered < begin)
      segments.push_back({text.substr(covered, begin - covered), noToken});
    if (begin < end) // Otherwise it is white space that the token before has stripped.
      segments.push_back({text.substr(begin, end - begin), token->id});
    covered = end;
  }
  if (covered < text.size())
    segments.push_back({text.substr(covered), noToken});
  return segments;
}

const std::string *AddedTokens::spellingOf(int32_t id) const {
  const auto found = tokens.find(id);
  return found == tokens.end() ? nullptr : &found->second.spelling;
}

bool AddedTokens::isSpecial(const std::string &spelling) const {
  return specials.contains(spelling);
}

} // namespace scons_mlir::text
