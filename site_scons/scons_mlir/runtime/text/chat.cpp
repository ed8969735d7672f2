#include "scons_mlir/chat.h"

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"
#include "scons_mlir/special_tokens.h"

#include <algorithm>
#include <ctime>
#include <iomanip>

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

/// With the local time in place of each format that the build has marked.
std::string dated(std::string text) {
  const std::string mark = "\ue001";
  const std::time_t now = std::time(nullptr);
  for (size_t start; (start = text.find(mark)) != text.npos;) {
    const size_t first = start + mark.size(), end = text.find(mark, first);
    std::ostringstream date;
    date << std::put_time(std::localtime(&now), text.substr(first, end - first).c_str());
    text.replace(start, end + mark.size() - start, date.str());
  }
  return text;
}

/// Removes what Python's str.strip does.
std::string_view stripped(std::string_view text) {
  constexpr std::string_view spaces[] = {
      " ",      "\t",     "\n",       "\v",     "\f",     "\r",     "\x1c",   "\x1d",
      "\x1e",   "\x1f",   "\xC2\x85", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002",
      "\u2003", "\u2004", "\u2005",   "\u2006", "\u2007", "\u2008", "\u2009", "\u200a",
      "\u2028", "\u2029", "\u202f",   "\u205f", "\u3000"};
  for (size_t before = text.npos; text.size() != before;) {
    before = text.size();
    for (const std::string_view space : spaces) {
      if (text.starts_with(space))
        text.remove_prefix(space.size());
      if (text.ends_with(space))
        text.remove_suffix(space.size());
    }
  }
  return text;
}

} // namespace

Chat::Chat(const std::string &folder, const Json *rendered) : folder(folder), rendered(rendered) {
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

bool Chat::hasTemplate() const { return rendered || !checkpointTemplate(folder).empty(); }

std::string Chat::inTemplate(std::string_view prompt) const {
  const std::string theirs = checkpointTemplate(folder);
  if (!theirs.empty() && (!rendered || theirs != (*rendered)["template"].string()))
    fail(folder, " has another chat template than this executable was built with. "
                 "Build with checkpoint= for that folder, or pass --raw.");
  if (!rendered)
    return std::string(prompt);
  for (const SpecialToken &token : readSpecialTokens(folder)) {
    if (token.role.empty() || (*rendered)["template"].string().find(token.role) == theirs.npos)
      continue;
    const Json *ours = (*rendered)["tokens"].find(token.role);
    if (!ours || ours->string() != token.content)
      fail(folder, " has another ", token.role,
           " than this executable was built with. Build with checkpoint= for that "
           "folder, or pass --raw.");
  }
  if ((*rendered)["trims"].boolean())
    prompt = stripped(prompt);
  return dated((*rendered)["before"].string()) + std::string(prompt) +
         dated((*rendered)["after"].string());
}

bool Chat::endsText(int32_t token) const { return std::ranges::count(stopTokens, token); }

} // namespace scons_mlir
