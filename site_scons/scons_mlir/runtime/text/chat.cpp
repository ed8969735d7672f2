#include "scons_mlir/chat.h"

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"
#include "scons_mlir/special_tokens.h"
#include "utf8.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace scons_mlir {
namespace {

template <typename Reader> void readJson(const std::string &path, Reader reader) {
  concerning(path, [&] { reader(Json::readFile(path)); });
}

std::string checkpointTemplate(const std::string &folder) {
  std::string text;
  if (fileExists(folder + "/chat_template.jinja")) {
    // As Python read it for the build: no BOM, and \n for \r\n.
    text = MappedFile(folder + "/chat_template.jinja").bytes();
    text.erase(0, text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
    for (size_t at = 0; (at = text.find("\r\n", at)) != text.npos;)
      text.erase(at, 1);
  } else if (fileExists(folder + "/tokenizer_config.json")) {
    readJson(folder + "/tokenizer_config.json", [&](const Json &config) {
      const Json *given = config.find("chat_template");
      if (given && given->isString())
        text = given->string();
      else if (given)
        for (const Json &named : given->items())
          if (named["name"].string() == "default")
            text = named["template"].string();
    });
  }
  return text;
}

/// The local time, or that of SOURCE_DATE_EPOCH, which is in UTC.
std::tm today(std::time_t now) {
  std::tm fields;
  const char *fixed = std::getenv("SOURCE_DATE_EPOCH");
  if (!fixed || !*fixed)
    return *localtime_r(&now, &fields);
  const auto [end, error] = std::from_chars(fixed, fixed + std::strlen(fixed), now);
  if (error != std::errc() || *end || !gmtime_r(&now, &fields))
    fail("SOURCE_DATE_EPOCH is '", fixed, "'. Set it to the seconds since 1970, or unset it.");
  return fields;
}

std::string spellDate(const Json &piece, std::time_t now) {
  std::tm fields = today(now);
  if (const int days = piece["days"].integer()) {
    fields.tm_mday += days;
    timegm(&fields); // carries into the month and the year
  }
  const std::string &format = piece["format"].string();
  std::string text(32 * format.size(), '\0'); // std::put_time would not know %-d
  text.resize(std::strftime(text.data(), text.size(), format.c_str(), &fields));
  return text;
}

/// Each end loses "newlines", "spaces" as Python's str.strip has them, or nothing.
std::string_view stripped(std::string_view text, std::string_view left, std::string_view right) {
  const auto goes = [](std::string_view character, std::string_view blanks) {
    constexpr std::u32string_view spaces =
        U" \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
        U"\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000";
    if (blanks == "spaces")
      return !character.empty() && spaces.find(text::readUtf8(character).codePoint) != spaces.npos;
    return blanks == "newlines" && character == "\n";
  };
  while (goes(text::firstCharacter(text), left))
    text.remove_prefix(text::firstCharacter(text).size());
  while (goes(text::lastCharacter(text), right))
    text.remove_suffix(text::lastCharacter(text).size());
  return text;
}

std::string_view fillSlot(const Json &slot, std::string_view message) {
  message = stripped(message, slot["left"].string(), slot["right"].string());
  const std::string &cut = slot["cut"].string();
  const size_t at = cut.empty() ? message.npos : message.rfind(cut);
  if (at == message.npos)
    return message;
  return stripped(message.substr(at + cut.size()), slot["cut_left"].string(),
                  slot["cut_right"].string());
}

void refuseExcluded(const Json &form, std::string_view role, std::string_view message) {
  for (const Json &exclusion : form["exclusions"].items()) {
    const std::vector<Json> &texts = exclusion["texts"].items();
    const auto occurs = [&](const Json &text) {
      return message.find(text.string()) != message.npos;
    };
    if (exclusion["role"].string() != role ||
        !(texts.empty() ? isBlank(message) : std::ranges::all_of(texts, occurs)))
      continue;
    const char *noun = role == "system" ? "a system prompt"
                       : role == "user" ? "a prompt"
                                        : "an answer";
    fail("the chat template has a rule of its own for ", noun,
         texts.empty() ? " that is empty" : joined(" with '", texts[0].string(), "' in it"),
         ", which is not covered. Avoid that, or write out the template's text with --raw.");
  }
}

} // namespace

bool isBlank(std::string_view text) { return stripped(text, "spaces", "").empty(); }

size_t validUtf8Prefix(std::string_view text) { return text::validUtf8Length(text); }

Chat::Chat(const std::string &folder, const Json *learnt) : folder(folder), learnt(learnt) {
  const auto readStopTokens = [&](const Json &config) {
    const Json *given = config.find("eos_token_id");
    if (!given)
      return;
    stopTokens.clear();
    if (!given->isArray())
      return stopTokens.push_back(given->integer());
    for (const Json &token : given->items())
      stopTokens.push_back(token.integer());
  };
  readJson(folder + "/config.json", readStopTokens);
  if (fileExists(folder + "/generation_config.json"))
    readJson(folder + "/generation_config.json", readStopTokens);
}

bool Chat::hasTemplate() const { return learnt || !checkpointTemplate(folder).empty(); }

void Chat::requireSameTemplate() const {
  const std::string theirs = checkpointTemplate(folder);
  if (!theirs.empty() && (!learnt || theirs != (*learnt)["template"].string()))
    fail(folder, " has another chat template than this executable was built with. "
                 "Build with checkpoint= for that folder, or pass --raw.");
  if (!learnt)
    return;
  for (const SpecialToken &token : readSpecialTokens(folder)) {
    if (token.role.empty() || (*learnt)["template"].string().find(token.role) == theirs.npos)
      continue;
    const Json *ours = (*learnt)["tokens"].find(token.role);
    if (!ours || ours->string() != token.content)
      fail(folder, " has another ", token.role,
           " than this executable was built with. Build with checkpoint= for that "
           "folder, or pass --raw.");
  }
}

const Json *Chat::formFor(bool hasSystem, bool manyTurns) const {
  if (!isChecked)
    requireSameTemplate();
  isChecked = true;
  const auto form = [&](const char *name, const char *what, const char *advice) {
    const Json *found = learnt ? &(*learnt)["forms"][name] : nullptr;
    if (!found || found->isString())
      fail("cannot use ", what, ": ",
           found ? "with it, the chat template " + found->string()
                 : "the checkpoint has no chat template",
           ". ", advice);
    return found;
  };
  const char *onePrompt = "Give one prompt, with --prompt, --prompt-file or a pipe.";
  const Json *single = learnt ? &(*learnt)["forms"]["prompt"] : nullptr;
  if (hasSystem)
    single = form("prompt with system", "--system", "Put that text in the prompt.");
  if (!manyTurns)
    return single;
  return hasSystem ? form("conversation with system", "a conversation with --system", onePrompt)
                   : form("conversation", "a conversation", onePrompt);
}

void Chat::require(const std::optional<std::string> &system, bool manyTurns) const {
  const Json *form = formFor(bool(system), manyTurns);
  if (system)
    refuseExcluded(*form, "system", *system);
}

std::string Chat::inTemplate(const std::optional<std::string> &system,
                             const std::vector<std::string> &messages) const {
  const size_t turns = (messages.size() + 1) / 2;
  const Json *form = formFor(bool(system), turns > 1);
  if (!form)
    return messages.at(0);
  std::string text;
  for (size_t turn = 0; turn < turns; ++turn)
    for (const Json &piece : (*form)[turn + 1 == turns ? "last"
                                     : turn            ? "middle"
                                                       : "first"]
                                 .items())
      if (piece.isString()) {
        text += piece.string();
      } else if (const Json *slot = piece.find("role")) {
        const std::string &role = slot->string();
        const std::string &message =
            role == "system" ? *system : messages.at(2 * turn + (role == "assistant"));
        refuseExcluded(*form, role, message);
        text += fillSlot(piece, message);
      } else {
        text += spellDate(piece, started);
      }
  return text;
}

bool Chat::endsText(int32_t token) const { return std::ranges::count(stopTokens, token); }

} // namespace scons_mlir
