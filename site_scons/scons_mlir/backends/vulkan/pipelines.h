#pragma once

#include "driver.h"
#include "scons_mlir/error.h"

#include <span>
#include <unordered_map>

namespace scons_mlir::vulkan {

/// Has the driver compile each kernel when it is first launched.
class Pipelines {
public:
  /// As in spirv/limits.py.
  static constexpr size_t pushedSlots = 16;

  VkPipelineLayout layout;

  Pipelines() {
    const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0, 8 * pushedSlots};
    const VkPipelineLayoutCreateInfo description{.sType =
                                                     VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                                 .pushConstantRangeCount = 1,
                                                 .pPushConstantRanges = &arguments};
    check(vk.vkCreatePipelineLayout(vk.device, &description, nullptr, &layout), "making a layout");
  }

  VkPipeline of(const char *kernel, std::span<const uint32_t> code) {
    VkPipeline &pipeline = compiled[code.data()];
    if (!pipeline) {
      requireAbilities(kernel, code);
      pipeline = compile(kernel, code);
    }
    return pipeline;
  }

private:
  /// Numbers from the SPIR-V specification.
  static constexpr size_t headerWords = 5;
  enum Opcode { ExecutionMode = 16, Capability = 17 };
  enum { Float64 = 10, Int16 = 22, Int8 = 39, Storage16 = 4433, Storage8 = 4448 };
  enum { SignedZeroInfNanPreserve = 4461, RoundingModeRTE = 4462 };

  void requireAbilities(const char *kernel, std::span<const uint32_t> code) const {
    const auto require = [&](bool isNeeded, bool isThere, const char *feature, const char *use) {
      if (isNeeded && !isThere)
        fail(vk.name, " lacks ", feature, ", which the kernel ", kernel, " needs for ", use,
             ". Use another type in the model, or another device.");
    };
    for (size_t at = headerWords; at < code.size(); at += code[at] >> 16) {
      const uint32_t opcode = code[at] & 0xFFFF, *operands = code.data() + at + 1;
      if (opcode == Capability) {
        require(*operands == Float64, vk.float64, "shaderFloat64", "f64");
        require(*operands == Int16, vk.int16, "shaderInt16", "i16, f16 or bf16");
        require(*operands == Storage16, vk.storage16, "storageBuffer16BitAccess",
                "i16, f16 or bf16");
        require(*operands == Int8, vk.int8, "shaderInt8", "i8 or i1");
        require(*operands == Storage8, vk.storage8, "storageBuffer8BitAccess", "i8 or i1");
      } else if (opcode == ExecutionMode && operands[1] == SignedZeroInfNanPreserve) {
        require(operands[2] == 32, vk.specialFloat32, "shaderSignedZeroInfNanPreserveFloat32",
                "f32");
        require(operands[2] == 64, vk.specialFloat64, "shaderSignedZeroInfNanPreserveFloat64",
                "f64");
      } else if (opcode == ExecutionMode && operands[1] == RoundingModeRTE) {
        require(operands[2] == 32, vk.nearestFloat32, "shaderRoundingModeRTEFloat32", "f32");
        require(operands[2] == 64, vk.nearestFloat64, "shaderRoundingModeRTEFloat64", "f64");
      }
    }
  }

  VkPipeline compile(const char *kernel, std::span<const uint32_t> code) const {
    const std::string doing = "compiling " + std::string(kernel) + " for " + vk.name;
    const VkShaderModuleCreateInfo source{VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, nullptr, 0,
                                          code.size_bytes(), code.data()};
    VkShaderModule module;
    check(vk.vkCreateShaderModule(vk.device, &source, nullptr, &module), doing);
    const VkComputePipelineCreateInfo description{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = "main"},
        .layout = layout};
    VkPipeline pipeline;
    const VkResult result =
        vk.vkCreateComputePipelines(vk.device, VK_NULL_HANDLE, 1, &description, nullptr, &pipeline);
    vk.vkDestroyShaderModule(vk.device, module, nullptr);
    check(result, doing);
    return pipeline;
  }

  const Driver &vk = driver();
  std::unordered_map<const uint32_t *, VkPipeline> compiled;
};

} // namespace scons_mlir::vulkan
