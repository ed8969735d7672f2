#pragma once

#include "scons_mlir/json.h"

namespace scons_mlir {

/// How a Hugging Face checkpoint wants a prompt to be framed, and how it ends an answer.
class Chat {
public:
  /// `rendered` is the chat template as the build has filled it in, if there was one: see
  /// models/llama/llama_chat.py. It must outlive this.
  Chat(const std::string &folder, const Json *rendered);

  bool hasTemplate() const;
  /// Throws an Error if the checkpoint has another template than the one that was rendered.
  std::string inTemplate(std::string_view prompt) const;
  bool endsText(int32_t token) const;

private:
  std::string folder;
  const Json *rendered;
  std::vector<int64_t> stopTokens;
};

} // namespace scons_mlir
