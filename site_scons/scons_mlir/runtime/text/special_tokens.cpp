#include "scons_mlir/special_tokens.h"

#include "scons_mlir/error.h"
#include "scons_mlir/json.h"
#include "scons_mlir/mapped_file.h"

#include <algorithm>

namespace scons_mlir {
namespace {

constexpr std::string_view standardRoles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                              "pad_token", "cls_token", "mask_token"};

/// A token is its text, or an object with that and its options. A null one has no text.
void set(std::vector<SpecialToken> &tokens, const std::string &role, const Json &given) {
  SpecialToken token{role, given.isString() ? given.string() : ""};
  if (!given.isString() && !given.isNull())
    token = {role,
             given["content"].string(),
             given.flag("normalized", false),
             given.flag("single_word", false),
             given.flag("lstrip", false),
             given.flag("rstrip", false)};
  const auto same = std::ranges::find(tokens, role, &SpecialToken::role);
  if (role.empty() || same == tokens.end())
    tokens.push_back(token);
  else
    *same = token;
}

void readFrom(const Json &file, std::vector<SpecialToken> &tokens) {
  for (const Json &member : file.members()) {
    const std::string &key = member.name();
    if (key == "additional_special_tokens" || key == "extra_special_tokens") {
      if (!member.isNull())
        for (const Json &each : member.isArray() ? member.items() : member.members())
          set(tokens, member.isArray() ? "" : each.name(), each);
    } else if (std::ranges::count(standardRoles, key) ||
               (key.ends_with("_token") && member.isString())) { // add_bos_token is no token
      set(tokens, key, member);
    }
  }
}

} // namespace

std::vector<SpecialToken> readSpecialTokens(const std::string &folder) {
  std::vector<SpecialToken> tokens;
  for (const std::string_view role : standardRoles)
    tokens.push_back({std::string(role)});
  bool isComplete = false; // newer configurations make the map needless, and it is then ignored
  for (const char *name : {"/tokenizer_config.json", "/special_tokens_map.json"})
    if (!isComplete && fileExists(folder + name))
      concerning(folder + name, [&] {
        const Json file = Json::readFile(folder + name);
        readFrom(file, tokens);
        isComplete = file.find("added_tokens_decoder");
      });
  std::erase_if(tokens, [](const SpecialToken &token) { return token.content.empty(); });
  std::ranges::stable_partition(tokens, [](const auto &token) { return !token.role.empty(); });
  return tokens;
}

} // namespace scons_mlir
