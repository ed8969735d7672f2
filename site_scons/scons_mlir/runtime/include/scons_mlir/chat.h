#pragma once

#include "scons_mlir/json.h"

#include <ctime>
#include <optional>

namespace scons_mlir {

/// How a Hugging Face checkpoint wants a conversation to be framed, and how it ends an answer.
class Chat {
public:
  /// `learnt` has the chat template's pieces, if there was one: see models/llama/llama_chat.py. It
  /// must outlive this.
  Chat(const std::string &folder, const Json *learnt);

  bool hasTemplate() const;
  /// Throws an Error if the checkpoint has another template than the build, or if the template
  /// cannot take this system prompt, or more than one turn.
  void require(const std::optional<std::string> &system, bool manyTurns) const;
  /// `messages` are the user's and the model's in turn, and start and end with the user's. Throws
  /// an Error as `require` does, and for a message that the template would treat specially.
  std::string inTemplate(const std::optional<std::string> &system,
                         const std::vector<std::string> &messages) const;
  bool endsText(int32_t token) const;

private:
  /// Nothing if there is no template.
  const Json *formFor(bool hasSystem, bool manyTurns) const;
  void requireSameTemplate() const;

  std::string folder;
  const Json *learnt;
  std::vector<int64_t> stopTokens;
  /// The date holds still, or each turn might change the first.
  std::time_t started = std::time(nullptr);
  mutable bool isChecked = false;
};

/// Whether it has only what Python's str.strip removes.
bool isBlank(std::string_view text);

/// The bytes at the start of `text` that are valid UTF-8.
size_t validUtf8Prefix(std::string_view text);

} // namespace scons_mlir
