#include "scons_mlir/checkpoint.h"

#include "identity.h"
#include "scons_mlir/error.h"
#include "scons_mlir/json.h"
#include "scons_mlir/mapped_file.h"
#include "weight_file.h"

#include <climits>
#include <cstring>
#include <optional>
#include <set>
#include <unistd.h>

namespace scons_mlir {

Checkpoint::Checkpoint(const std::string &folder) : folder(folder) {
  const std::string single = folder + "/model.safetensors", index = single + ".index.json";
  std::set<std::string> files;
  if (fileExists(single))
    files.insert(single);
  else if (fileExists(index))
    concerning(index, [&] {
      const Json content = Json::readFile(index);
      for (const Json &shard : content["weight_map"].members())
        files.insert(folder + "/" + shard.string());
    });
  else
    fail(folder, " has no model.safetensors and no index of shards. Give --checkpoint the folder "
                 "that has the weights.");
  for (const std::string &path : files)
    concerning(path, [&] { add(path); });
  identity::requireSameSettings(folder);
  identity::requireNotSuperseded(folder, {files.begin(), files.end()});
}

std::string Checkpoint::builtFolder() {
  char path[PATH_MAX] = {};
  const ssize_t length = readlink("/proc/self/exe", path, sizeof path - 1);
  const std::string executable = length > 0 ? path : "./";
  return executable.substr(0, executable.rfind('/')) + "/checkpoint";
}

void Checkpoint::add(const std::string &path) {
  const auto file = std::make_shared<WeightFile>(path);
  const std::shared_ptr<const void> owner = WeightFile::asOwner(file);
  std::optional<bus_errors::Catching> catching;
  if (WeightFile::mappedBy(owner))
    catching.emplace();
  const std::string_view bytes = file->bytes();
  uint64_t length = 0;
  if (bytes.size() >= sizeof length)
    std::memcpy(&length, bytes.data(), sizeof length);
  if (length == 0 || length > bytes.size() - sizeof length)
    fail("it is truncated or is not a safetensors file. Fetch it again.");
  const std::string_view data = bytes.substr(sizeof length + length);
  const Json header = Json::parse(bytes.substr(sizeof length, length));
  for (const Json &tensor : header.members()) {
    if (tensor.name() == "__metadata__") {
      identity::requireSameExport(tensor);
      continue;
    }
    const std::vector<Json> &offsets = tensor["data_offsets"].items();
    if (offsets.size() != 2 || offsets[0].integer() < 0 ||
        offsets[0].integer() > offsets[1].integer())
      fail("the place of '", tensor.name(), "' is damaged. Fetch it again.");
    const size_t begin = offsets[0].integer(), end = offsets[1].integer();
    if (end > data.size())
      fail("it is truncated before the end of '", tensor.name(), "'. Fetch it again.");
    Stored &stored = tensors[tensor.name()];
    stored = {tensor["dtype"].string(), {}, data.substr(begin, end - begin), owner};
    for (const Json &size : tensor["shape"].items())
      stored.shape.push_back(size.integer());
  }
}

Array Checkpoint::tensor(const std::string &name, const Type &expected) const {
  const auto found = tensors.find(name);
  const std::string matrix = name.substr(0, name.rfind('.'));
  if (found == tensors.end() && (has(name + ".scales") || has(matrix + ".scales") ||
                                 (matrix.ends_with(".weight") && has(matrix))))
    fail("the weights in ", folder, " are not quantised as those that this program was built for. ",
         "Build with checkpoint= for that folder, and with quantize= if you want it.");
  if (found == tensors.end())
    fail(folder, " lacks the weight '", name,
         "'. Build with checkpoint= for another architecture.");
  const Stored &stored = found->second;
  if (stored.dtype != expected.element->safetensors || stored.shape != expected.shape) {
    std::string shape;
    for (const int64_t size : stored.shape)
      shape += std::to_string(size) + "x";
    fail("the weight '", name, "' in ", folder, " is ", shape, stored.dtype,
         ", but this executable was built for ", expected.spelling(),
         ". Build with checkpoint= for that folder.");
  }
  if (stored.bytes.size() != expected.bytes())
    fail("the weight '", name, "' in ", folder, " has ", stored.bytes.size(), " bytes, not ",
         expected.bytes(), ". Fetch it again.");
  return {expected, stored.bytes.data(), stored.file};
}

} // namespace scons_mlir
