#pragma once

#include <string>
#include <vector>

namespace scons_mlir {

struct SpecialToken {
  /// Such as bos_token. Empty for one that is only listed.
  std::string role;
  std::string content;
  bool normalized = false, singleWord = false, stripsLeft = false, stripsRight = false;
};

/// Those that a folder's tokenizer_config.json and special_tokens_map.json name, as transformers
/// merges the two and in the order that it adds them. Either file may be absent.
std::vector<SpecialToken> readSpecialTokens(const std::string &folder);

} // namespace scons_mlir
