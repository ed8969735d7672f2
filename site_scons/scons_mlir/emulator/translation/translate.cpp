#include "../driver/errors.h"
#include "../instructions/instructions.h"

#include <algorithm>
#include <ranges>

using namespace emulator;

namespace {

/// docs/emulator.md has the format. An array that does not fit the kernel is no error: the PTX may
/// have been edited, and the kernel runs without it.
void readExtents(Kernel &kernel, const ptx::Module &module) {
  const auto found = module.variables.find("__extents_" + kernel.name);
  if (found == module.variables.end())
    return;
  std::vector<i64> numbers(found->second.bytes / sizeof(i64));
  found->second.initial.copy(reinterpret_cast<char *>(numbers.data()),
                             numbers.size() * sizeof(i64));
  const auto isBad = [&](i64 number) {
    return number < 0 && u64(~number) >= kernel.parameters.size();
  };
  if (std::ranges::any_of(numbers, isBad))
    return;
  std::vector<Parameter> parameters = kernel.parameters;
  auto next = numbers.begin();
  for (Parameter &parameter : parameters) {
    if (next == numbers.end() || u64(*next) >= u64(numbers.end() - next) || (*next && !(*next % 2)))
      return;
    parameter.extents.assign(next + 1, next + 1 + *next);
    next += 1 + *next;
  }
  if (next == numbers.end())
    kernel.parameters = parameters;
}

void describeEntry(Kernel &kernel, const ptx::Function &entry) {
  kernel.name = entry.name;
  if (entry.hasClusters)
    refuse(CUDA_ERROR_NOT_SUPPORTED,
           "kernel '%s': the emulator does not have clusters (.reqnctapercluster)",
           kernel.name.c_str());
  kernel.maxThreads = entry.largestBlock.count();
  kernel.requiredBlock = entry.requiredBlock;
  for (const ptx::Name name : entry.parameters) {
    const ptx::Variable &variable = entry.scopes[0].variables.at(name);
    const u64 offset = roundUp(kernel.parameterBytes, variable.alignment);
    if (offset + variable.bytes > 32764)
      refuse(CUDA_ERROR_INVALID_PTX, "kernel '%s' has more than CUDA's 32,764 bytes of parameters",
             kernel.name.c_str());
    kernel.parameters.push_back({u32(offset), u32(variable.bytes), variable.pointerAlignment});
    kernel.parameterBytes = offset + variable.bytes;
  }
}

DraftFunction decodeFunction(Draft &draft, u32 number) {
  const ptx::Function &source = draft.module.source.functions[number];
  DraftFunction function = {number};
  const Slot frameSize = draft.add({DraftRegister::Constant, true});
  function.carry = draft.add({DraftRegister::Declared, false, number});
  function.frameEnd = draft.add({DraftRegister::Declared, true, number});
  function.frame = source.isKernel ? draft.constant(0, true)
                                   : draft.add({DraftRegister::Declared, true, number});
  if (!source.isKernel) // where a caller puts them, whichever function it turns out to call
    for (const auto *names : {&source.results, &source.parameters})
      for (const ptx::Name name : *names)
        function.addToFrame(source.scopes[0].variables.at(name), frameAlignment);

  const ptx::Statement ending = {.line = 0, .scope = 0, .opcode = "ret"};
  Decoder prologue(draft, function, ending);
  prologue.assign(function.frameEnd, sum(prologue, function.frame, frameSize));
  prologue.finish();
  std::vector<u32> starts; // of each statement's instructions
  for (u32 position = 0; position <= source.statements.size(); ++position) {
    starts.push_back(function.code.size());
    Decoder decoder(draft, function,
                    position < source.statements.size() ? source.statements[position] : ending);
    decode(decoder);
    decoder.finish();
  }
  for (Instruction &instruction : function.code)
    instruction.target = starts[instruction.target];
  draft.registers[frameSize].value = roundUp(function.frameBytes, frameAlignment);
  arrange(function.code, draft.kernel.sites);
  return function;
}

/// Functions come before their callers, so that lanes in a call catch up with those after it.
void link(Draft &draft, std::vector<DraftFunction> &functions) {
  Kernel &kernel = draft.kernel;
  if (functions.size() > 1)
    kernel.callees.resize(draft.module.source.functions.size());
  for (DraftFunction &function : std::views::reverse(functions)) {
    kernel.start = kernel.code.size();
    if (&function != &functions[0])
      kernel.callees[function.number] = {kernel.start, function.frame};
    for (Instruction &instruction : function.code) {
      instruction.target += kernel.start;
      kernel.code.push_back(instruction); // a copy, so that the operands lie in order
    }
  }
  kernel.localBytes = draft.hasStack ? localCapacity : functions[0].frameBytes;
}

void placeDynamicSharedMemory(Draft &draft) {
  Kernel &kernel = draft.kernel;
  u32 alignment = 16;
  for (const auto &[variable, slot] : draft.sharedAddresses)
    alignment = variable->bytes ? alignment : std::max(alignment, variable->alignment);
  kernel.dynamicSharedOffset = roundUp(kernel.staticSharedBytes, alignment);
  for (const auto &[variable, slot] : draft.sharedAddresses)
    if (DraftRegister &address = draft.registers[slot]; !variable->bytes)
      kernel.sharedArrays[address.origin - kernel.parameters.size()].start = address.value =
          kernel.dynamicSharedOffset;
}

} // namespace

Kernel emulator::translate(LoadedModule &module, u32 function) {
  Draft draft = {.module = module, .functions = {function}};
  describeEntry(draft.kernel, module.source.functions[function]);
  readExtents(draft.kernel, module.source);
  std::vector<DraftFunction> functions;
  while (functions.size() < draft.functions.size())
    functions.push_back(decodeFunction(draft, draft.functions[functions.size()]));
  link(draft, functions);
  placeDynamicSharedMemory(draft);
  traceOrigins(draft);
  findNeededBytes(draft);
  assignSlots(draft);
  return std::move(draft.kernel);
}
