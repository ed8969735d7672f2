#include "identity.h"

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <sys/stat.h>

/// A program that was built without a checkpoint lacks it.
extern "C" [[gnu::weak]] const char sconsMlirIdentity[];

namespace scons_mlir::identity {
namespace {

namespace fs = std::filesystem;

constexpr const char *rebuild =
    "Build this program, library or module again, or give it the checkpoint of its own model.";

Json built() { return Json::parse(sconsMlirIdentity ? sconsMlirIdentity : "{}"); }

/// The value at the first of the setting's places that has one, or else its default.
const Json *lookUp(const Json &config, const Json &setting) {
  for (const Json &place : setting["places"].items()) {
    const Json *found = &config;
    for (const Json &key : place.items())
      found = found && found->isObject() ? found->find(key.string()) : nullptr;
    if (found)
      return found;
  }
  return setting.find("default");
}

int64_t nanoseconds(const timespec &time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

/// As zlib computes it.
uint32_t crc32(std::string_view bytes) {
  uint32_t sum = ~0u;
  for (const unsigned char byte : bytes) {
    sum ^= byte;
    for (int bit = 0; bit < 8; ++bit)
      sum = sum >> 1 ^ (sum & 1 ? 0xEDB88320 : 0);
  }
  return ~sum;
}

/// Whether this file of weights is the one that the program was built with.
bool lists(const Json &pair, const fs::path &file) {
  struct stat status = {};
  stat(file.c_str(), &status);
  const std::string state = file.filename().string() + " " + std::to_string(status.st_size) + " " +
                            std::to_string(nanoseconds(status.st_mtim));
  const auto &known = pair["weights"].items();
  return known.empty() ||
         std::ranges::any_of(known, [&](const Json &each) { return each.string() == state; });
}

/// Whether a file that the model was built from is another by now.
bool wasEdited(const Json &pair) {
  return std::ranges::any_of(pair["files"].items(), [](const Json &file) {
    const std::string path = file.items()[0].string();
    return fileExists(path) &&
           std::to_string(crc32(MappedFile(path).bytes())) != file.items()[1].string();
  });
}

} // namespace

void requireSameExport(const Json &metadata) {
  const Json identity = built();
  const Json *ours = identity.find("export");
  const Json *written = ours && metadata.isObject() ? metadata.find("scons_mlir") : nullptr;
  if (!written)
    return;
  const Json exported = Json::parse(written->string());
  if (const Json *theirs = exported.find("program"); theirs && !theirs->sameScalar(*ours))
    fail("these weights were exported with another version of the model. ", rebuild);
}

void requireSameSettings(const std::string &folder) {
  const Json identity = built();
  const Json *settings = identity.find("settings");
  const std::string path = folder + "/config.json";
  if (!settings || settings->items().empty() || !fileExists(path))
    return;
  concerning(path, [&] {
    const Json config = Json::readFile(path);
    for (const Json &setting : settings->items()) {
      const Json *ours = setting.find("value"), *theirs = lookUp(config, setting);
      if (ours && theirs ? !ours->sameScalar(*theirs) : ours != theirs)
        fail(setting["name"].string(), " is not what this executable was built for. Build with "
                                       "checkpoint= for that folder.");
    }
  });
}

void requireNotSuperseded(const std::string &folder, const std::vector<std::string> &files) {
  std::error_code error;
  const fs::path link = folder.substr(0, folder.find_last_not_of('/') + 1);
  const std::string linked = fs::read_symlink(link, error);
  if (error || !sconsMlirIdentity || built().find("export")) // that names its program itself
    return;
  const std::string program = built()["program"].string();
  int64_t ours = -1, others = -1; // when each was last built for these weights
  std::optional<Json> ourPair;
  struct stat status;
  const fs::path model = fs::absolute(link, error).parent_path() / "..";
  for (const fs::path &target : fs::directory_iterator(model, error))
    for (const fs::path &path : {target / ".paired", target / "library/.paired"}) {
      if (stat(path.c_str(), &status) != 0)
        continue;
      Json pair = Json::readFile(path);
      if (pair["checkpoint"].string() != linked)
        continue;
      const bool isOurs = pair["program"].string() == program;
      int64_t &latest = isOurs ? ours : others;
      if (isOurs && nanoseconds(status.st_mtim) > latest)
        ourPair = std::move(pair);
      latest = std::max(latest, nanoseconds(status.st_mtim));
    }
  const auto isOther = [&](const std::string &file) { return !ourPair || !lists(*ourPair, file); };
  if (std::ranges::any_of(files, isOther) && (others > ours || (ourPair && wasEdited(*ourPair))))
    fail("the weights in ", folder, " now belong to another version of the model. ", rebuild);
}

} // namespace scons_mlir::identity
