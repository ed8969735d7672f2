#include "settings.h"

#include "scons_mlir/error.h"
#include "utf8.h"

namespace scons_mlir::text {
namespace {

void collectSteps(const Json &step, std::string_view listName, std::vector<const Json *> &steps) {
  if (step["type"].string() != "Sequence")
    return steps.push_back(&step);
  for (const Json &inner : step[listName].items())
    collectSteps(inner, listName, steps);
}

} // namespace

const std::string &characterOf(const Json &value) {
  const std::string &text = value.string();
  if (text.empty() || firstCharacter(text) != text)
    fail("expected one character in '", value.name(), "'");
  return text;
}

std::vector<const Json *> stepsOf(const Json &file, std::string_view section,
                                  std::string_view listName) {
  std::vector<const Json *> steps;
  if (const Json *top = file.find(section))
    collectSteps(*top, listName, steps);
  return steps;
}

void refuse(std::string_view feature, std::string_view name, std::string_view covered) {
  fail(feature, " '", name, "' is not supported (supported: ", covered, ")");
}

} // namespace scons_mlir::text
