#include "identity.h"

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"
#include "scons_mlir/own_folder.h"

#include <algorithm>
#include <filesystem>
#include <sys/stat.h>

/// A program that was built without a checkpoint lacks it.
extern "C" [[gnu::weak]] const char sconsMlirIdentity[];

namespace scons_mlir::identity {
namespace {

namespace fs = std::filesystem;

constexpr const char *rebuild =
    "Build this program, library or module again, or give it the checkpoint of its own model.";

Json built() { return Json::parse(sconsMlirIdentity ? sconsMlirIdentity : "{}"); }

/// A list's items go by their positions.
const Json *partOf(const Json &whole, const std::string &key) {
  if (whole.isArray())
    for (size_t position = 0; position < whole.items().size(); ++position)
      if (std::to_string(position) == key && !whole.items()[position].isNull())
        return &whole.items()[position];
  return whole.isObject() ? whole.find(key) : nullptr;
}

/// The value at the first of the setting's places that has one, or else its default.
const Json *lookUp(const Json &config, const Json &setting) {
  for (const Json &place : setting["places"].items()) {
    const Json *found = &config;
    for (const Json &key : place.items())
      found = found ? partOf(*found, key.string()) : nullptr;
    if (found)
      return found;
  }
  return setting.find("default");
}

int64_t nanoseconds(const timespec &time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

/// Zeros if there is no such file.
struct stat statusOf(const fs::path &path) {
  struct stat status = {};
  stat(path.c_str(), &status);
  return status;
}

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

/// What a build wrote down as it made a program, and linked a checkpoint for it.
struct Pair {
  Json content;
  int64_t time;

  bool isFor(const std::string &program) const { return content["program"].string() == program; }

  /// Whether at most the stages that each target has for itself set the two programs apart.
  bool sharesModelWith(const Json &identity) const {
    const Json *shared = content.find("shared");
    return shared && shared->sameScalar(identity["shared"]);
  }

  bool names(const fs::path &folder) const {
    std::error_code error;
    return fs::equivalent(content["checkpoint"].string(), folder, error);
  }

  /// Whether this file of that checkpoint is as it was then.
  bool lists(const fs::path &file) const {
    const struct stat status = statusOf(file);
    const std::string state = file.filename().string() + " " + std::to_string(status.st_size) +
                              " " + std::to_string(nanoseconds(status.st_mtim));
    const auto &known = content["weights"].items();
    return known.empty() ||
           std::ranges::any_of(known, [&](const Json &each) { return each.string() == state; });
  }

  /// Whether a file that the model was built from is another by now.
  bool wasEdited() const {
    return std::ranges::any_of(content["files"].items(), [](const Json &file) {
      const std::string path = file.items()[0].string();
      return fileExists(path) &&
             std::to_string(crc32(MappedFile(path).bytes())) != file.items()[1].string();
    });
  }
};

void addPairsOf(const fs::path &target, std::vector<Pair> &pairs) {
  for (const fs::path &path : {target / ".paired", target / "library/.paired"})
    if (const struct stat status = statusOf(path); S_ISREG(status.st_mode))
      pairs.push_back({Json::readFile(path), nanoseconds(status.st_mtim)});
}

/// Whether the last build in this target's folder was of another program.
bool wasRebuilt(const fs::path &target, const std::string &program) {
  const std::string path = target / "identity.json";
  if (!fileExists(path))
    return false;
  const Json latest = Json::readFile(path);
  return !latest.find("program") || latest["program"].string() != program;
}

/// Whether the build that has this target's folder shows that the weights are another program's.
bool isSuperseded(const fs::path &target, const Json &identity, const fs::path &folder,
                  const std::vector<std::string> &files) {
  const std::string program = identity["program"].string();
  const auto isOurs = [&](const Pair &pair) { return pair.isFor(program); };
  std::vector<Pair> pairs, others;
  addPairsOf(target, pairs);
  if (target.empty() || pairs.empty())
    return false;
  std::error_code error;
  for (const fs::path &other : fs::directory_iterator(target / "..", error))
    if (!fs::equivalent(other, target, error))
      addPairsOf(other, others);
  for (const Pair &pair : others)
    if (isOurs(pair) || !pair.sharesModelWith(identity))
      pairs.push_back(pair);
  std::ranges::sort(pairs, std::greater(), &Pair::time);
  const auto vouches = [&](const Pair &pair) {
    const auto isListed = [&](const std::string &file) { return pair.lists(file); };
    return isOurs(pair) && pair.names(folder) && std::ranges::all_of(files, isListed);
  };
  if (std::ranges::any_of(pairs, vouches))
    return false;
  const auto ours = std::ranges::find_if(pairs, isOurs);
  const auto user =
      std::ranges::find_if(pairs, [&](const Pair &pair) { return pair.names(folder); });
  if (user < ours) // the last build with this checkpoint was of another program
    return true;
  if (ours == pairs.end())
    return false;
  // Weights that no build has used, and that are older than the program, predate any later edit.
  const auto isNewer = [&](const std::string &file) {
    return nanoseconds(statusOf(file).st_ctim) >= ours->time;
  };
  return (user != pairs.end() || std::ranges::any_of(files, isNewer)) &&
         (wasRebuilt(target, program) || ours->wasEdited());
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
  const Json identity = built();
  if (!identity.find("program"))
    return;
  std::error_code error;
  const fs::path link = fs::absolute(folder.substr(0, folder.find_last_not_of('/') + 1), error);
  const auto says = [&](const fs::path &target) {
    return isSuperseded(target, identity, folder, files);
  };
  // A static library is part of a program that lies elsewhere.
  if (says(ownFolder()) || (fs::is_symlink(link, error) && says(link.parent_path())))
    fail("the weights in ", folder, " now belong to another version of the model. ", rebuild);
}

} // namespace scons_mlir::identity
