#pragma once

#include "merge_table.h"
#include "settings.h"

#include <array>
#include <unordered_map>

namespace scons_mlir::text {

inline constexpr int32_t noToken = -1;

/// The vocabulary, and the merges that turn a word's characters into its tokens.
class Bpe {
public:
  explicit Bpe(const Json &model);

  /// Appends the tokens of `word`, in O(n log n) time.
  void encode(const std::string &word, std::vector<int32_t> &ids) const;

  size_t size() const { return idOfToken.size(); }
  /// `noToken` if the vocabulary lacks it.
  int32_t idOf(const std::string &token) const;
  /// Nothing if the vocabulary lacks it.
  const std::string *tokenOf(int32_t id) const;

  Bpe(const Bpe &) = delete; // `tokenOfId` points into `idOfToken`.
  Bpe &operator=(const Bpe &) = delete;

private:
  void readVocabulary(const Json &vocabulary);
  void readMerges(const Json &list);
  int32_t requireId(const std::string &token, const char *role) const;
  bool appendByteTokens(std::string_view character, std::vector<int32_t> &ids) const;
  std::vector<int32_t> characterTokens(std::string_view word) const;
  void applyMerges(std::vector<int32_t> &tokens) const;

  std::unordered_map<std::string, int32_t> idOfToken;
  std::vector<const std::string *> tokenOfId;
  MergeTable merges;
  std::array<int32_t, 256> idOfByte; ///< All `noToken` without byte fallback.
  std::string unknownToken;          ///< Empty if unknown characters are dropped.
  bool fuseUnknown;
  bool wholeWordsFirst;
};

} // namespace scons_mlir::text
