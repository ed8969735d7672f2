#pragma once

#include "scons_mlir/error.h"
#include "scons_mlir/json.h"
#include "scons_mlir/mapped_file.h"
#include "scons_mlir/special_tokens.h"

#include <ctime>
#include <iomanip>
#include <set>
#include <sstream>

/// JSON from llama_chat.py.
extern "C" const char llamaSettings[];

/// What the executable was built for, held against the checkpoint that it runs with.
class Settings {
public:
  using Json = scons_mlir::Json;

  explicit Settings(const std::string &folder) : folder(folder), built(Json::parse(llamaSettings)) {
    read("config.json", [&](const Json &config) { readStopTokens(config); });
    if (has("generation_config.json"))
      read("generation_config.json", [&](const Json &config) { readStopTokens(config); });
  }

  size_t context() const { return built["context"].integer(); }
  bool isTied() const { return built["config"]["tie_word_embeddings"].boolean(); }
  bool endsText(int32_t token) const { return stopTokens.contains(token); }
  bool has(const char *file) const { return scons_mlir::fileExists(folder + "/" + file); }

  bool hasChatTemplate() const { return built.find("chat") || !checkpointTemplate().empty(); }

  std::string inChatTemplate(std::string_view prompt) const {
    const Json *chat = built.find("chat");
    const std::string theirs = checkpointTemplate();
    if (!theirs.empty() && (!chat || theirs != (*chat)["template"].string()))
      scons_mlir::fail(folder, " has another chat template than this executable was built with. "
                               "Build with checkpoint= for that folder, or pass --raw.");
    for (const scons_mlir::SpecialToken &token : scons_mlir::readSpecialTokens(folder)) {
      if (token.role.empty() || (*chat)["template"].string().find(token.role) == theirs.npos)
        continue;
      const Json *rendered = (*chat)["tokens"].find(token.role);
      if (!rendered || rendered->string() != token.content)
        scons_mlir::fail(folder, " has another ", token.role,
                         " than this executable was built with. Build with checkpoint= for that "
                         "folder, or pass --raw.");
    }
    if ((*chat)["trims"].boolean())
      prompt = trim(prompt);
    return dated((*chat)["before"].string()) + std::string(prompt) +
           dated((*chat)["after"].string());
  }

private:
  /// With the local time in place of each format that llama_chat.py has marked.
  static std::string dated(std::string text) {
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

  template <typename Reader> void read(const char *file, Reader reader) const {
    const std::string path = folder + "/" + file;
    scons_mlir::concerning(path, [&] { reader(Json::readFile(path)); });
  }

  void readStopTokens(const Json &config) {
    const Json *given = config.find("eos_token_id");
    if (!given)
      return;
    stopTokens.clear();
    for (const Json &token : given->isArray() ? given->items() : std::vector{*given})
      stopTokens.insert(token.integer());
  }

  std::string checkpointTemplate() const {
    std::string text;
    if (has("chat_template.jinja")) {
      // As Python read it for the build: no BOM, and \n for \r\n.
      text = scons_mlir::MappedFile(folder + "/chat_template.jinja").bytes();
      text.erase(0, text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
      for (size_t at = 0; (at = text.find("\r\n", at)) != text.npos;)
        text.erase(at, 1);
    } else if (has("tokenizer_config.json")) {
      read("tokenizer_config.json", [&](const Json &config) {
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

  /// Removes what Python's str.strip does.
  static std::string_view trim(std::string_view text) {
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

  std::string folder;
  Json built;
  std::set<int64_t> stopTokens;
};
