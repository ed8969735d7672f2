// Finds a loader and a device. Nothing links against Vulkan, so a machine without it gets a
// message.
#include "driver.h"

#include "scons_mlir/device.h"
#include "scons_mlir/error.h"
#include "scons_mlir/own_folder.h"

#include <algorithm>
#include <cstdio>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <optional>
#include <vector>

namespace scons_mlir::vulkan {
namespace {

namespace fs = std::filesystem;

constexpr const char *chooser = "SCONS_MLIR_VULKAN_DEVICE";
/// A file that the build writes, which holds the folder of that toolchain.
constexpr const char *lavapipeFile = "lavapipe";
constexpr const char *howToUseLavapipe =
    "To run on the CPU, with lavapipe, build with emulate=yes and put the folder 'emulator' that "
    "this makes in LD_LIBRARY_PATH.";

struct Instance {
  PFN_vkGetInstanceProcAddr find;
  VkInstance handle;
};

#define CALL(instance, function)                                                                   \
  reinterpret_cast<PFN_##function>((instance).find((instance).handle, #function))

struct Candidate : Abilities {
  Instance instance;
  VkPhysicalDevice handle;
  uint32_t queueFamily;
  /// What it lacks that every model needs.
  std::string lacks;
};

Candidate inspect(const Instance &instance, VkPhysicalDevice handle) {
  Candidate found{{}, instance, handle};
  VkPhysicalDeviceProperties basics;
  CALL(instance, vkGetPhysicalDeviceProperties)(handle, &basics);
  found.name = basics.deviceName;
  found.type = basics.deviceType;
  found.limits = basics.limits;
  if (basics.apiVersion < VK_API_VERSION_1_2) {
    found.lacks = "Vulkan 1.2";
    return found;
  }

  VkPhysicalDeviceMaintenance4Properties sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES};
  sizes.maxBufferSize = VK_WHOLE_SIZE; // no device reports one before Vulkan 1.3
  VkPhysicalDeviceVulkan12Properties properties12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
      basics.apiVersion >= VK_API_VERSION_1_3 ? &sizes : nullptr};
  VkPhysicalDeviceVulkan11Properties properties11{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &properties12};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                         &properties11};
  CALL(instance, vkGetPhysicalDeviceProperties2)(handle, &properties);
  CALL(instance, vkGetPhysicalDeviceMemoryProperties)(handle, &found.memory);
  found.largestBuffer = std::min(properties11.maxMemoryAllocationSize, sizes.maxBufferSize);
  found.specialFloat32 = properties12.shaderSignedZeroInfNanPreserveFloat32;
  found.specialFloat64 = properties12.shaderSignedZeroInfNanPreserveFloat64;
  found.nearestFloat32 = properties12.shaderRoundingModeRTEFloat32;
  found.nearestFloat64 = properties12.shaderRoundingModeRTEFloat64;

  VkPhysicalDeviceVulkan12Features features12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features features11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                              &features12};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &features11};
  CALL(instance, vkGetPhysicalDeviceFeatures2)(handle, &features);
  found.int8 = features12.shaderInt8;
  found.int16 = features.features.shaderInt16;
  found.float64 = features.features.shaderFloat64;
  found.storage8 = features12.storageBuffer8BitAccess;
  found.storage16 = features11.storageBuffer16BitAccess;

  uint32_t count = 0;
  CALL(instance, vkGetPhysicalDeviceQueueFamilyProperties)(handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  CALL(instance, vkGetPhysicalDeviceQueueFamilyProperties)(handle, &count, families.data());
  const auto computes = [](const auto &family) { return family.queueFlags & VK_QUEUE_COMPUTE_BIT; };
  found.queueFamily = std::ranges::find_if(families, computes) - families.begin();

  // Older ones end a long loop early, and report nothing.
  const bool cutsLoops = properties12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE &&
                         VK_API_VERSION_MAJOR(basics.driverVersion) < 26;
  found.lacks = cutsLoops                         ? "the long loops of Mesa 26"
                : found.queueFamily == count      ? "a compute queue"
                : !features12.bufferDeviceAddress ? "the feature bufferDeviceAddress"
                : !features.features.shaderInt64  ? "the feature shaderInt64"
                                                  : "";
  return found;
}

/// None if the loader has no driver. `extension` is chained to the instance's description.
std::vector<Candidate> devicesOf(void *loader, const void *extension = nullptr) {
  Instance instance{
      reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(loader, "vkGetInstanceProcAddr")), nullptr};
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "scons-mlir",
                                      .apiVersion = VK_API_VERSION_1_3};
  const char *direct = VK_LUNARG_DIRECT_DRIVER_LOADING_EXTENSION_NAME;
  const VkInstanceCreateInfo description{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                         .pNext = extension,
                                         .pApplicationInfo = &application,
                                         .enabledExtensionCount = extension ? 1u : 0u,
                                         .ppEnabledExtensionNames = &direct};
  const VkResult created =
      CALL(instance, vkCreateInstance)(&description, nullptr, &instance.handle);
  if (created == VK_ERROR_INCOMPATIBLE_DRIVER)
    return {};
  check(created, "starting Vulkan");
  uint32_t count = 0;
  // The loader reports drivers that find none of their devices as a failure.
  if (CALL(instance, vkEnumeratePhysicalDevices)(instance.handle, &count, nullptr) < 0)
    return {};
  std::vector<VkPhysicalDevice> handles(count);
  check(CALL(instance, vkEnumeratePhysicalDevices)(instance.handle, &count, handles.data()),
        "listing Vulkan's devices");
  std::vector<Candidate> devices;
  for (uint32_t position = 0; position < count; ++position)
    devices.push_back(inspect(instance, handles[position]));
  return devices;
}

std::vector<Candidate> pinnedLavapipe(const fs::path &file) {
  std::string folder;
  if (!std::getline(std::ifstream(file), folder))
    fail("cannot read ", file.string(), ". Build again with emulate=yes.");
  const auto load = [&](const char *name) {
    void *library = dlopen((fs::path(folder) / "lib" / name).c_str(), RTLD_NOW);
    if (!library)
      fail("cannot load lavapipe: ", dlerror(),
           ". Run `scons-mlir toolchain install lavapipe`, and build again.");
    return library;
  };
  const VkDirectDriverLoadingInfoLUNARG lavapipe{
      .sType = VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_INFO_LUNARG,
      .pfnGetInstanceProcAddr = reinterpret_cast<PFN_vkGetInstanceProcAddrLUNARG>(
          dlsym(load("libvulkan_lvp.so"), "vk_icdGetInstanceProcAddr"))};
  const VkDirectDriverLoadingListLUNARG drivers{
      VK_STRUCTURE_TYPE_DIRECT_DRIVER_LOADING_LIST_LUNARG, nullptr,
      VK_DIRECT_DRIVER_LOADING_MODE_EXCLUSIVE_LUNARG, 1, &lavapipe};
  std::vector<Candidate> devices = devicesOf(load("libvulkan.so.1"), &drivers);
  for (Candidate &device : devices)
    device.name = "lavapipe, " + device.name; // it reports only the name of Mesa's rasteriser
  return devices;
}

bool isFile(const fs::path &path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

/// As with any driver, a folder in LD_LIBRARY_PATH comes before what is installed.
std::optional<fs::path> requestedLavapipe() {
  if (!device::driverPath.empty())
    return device::driverPath;
  const char *given = std::getenv("LD_LIBRARY_PATH");
  std::istringstream folders(given ? given : "");
  for (std::string folder; std::getline(folders, folder, ':');)
    if (!folder.empty() && isFile(fs::path(folder) / lavapipeFile))
      return fs::path(folder) / lavapipeFile;
  return std::nullopt;
}

bool isCpu(const Abilities &device) { return device.type == VK_PHYSICAL_DEVICE_TYPE_CPU; }

std::vector<Candidate> allDevices() {
  if (const auto requested = requestedLavapipe())
    return pinnedLavapipe(*requested);
  void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
  const auto installed = loader ? devicesOf(loader) : std::vector<Candidate>();
  const fs::path beside = ownFolder() / "emulator" / lavapipeFile;
  if (std::ranges::all_of(installed, isCpu) && isFile(beside))
    return pinnedLavapipe(beside);
  if (installed.empty())
    fail(loader ? "Vulkan finds no device" : "there is no Vulkan loader (libvulkan.so.1)",
         ". Install your GPU's Vulkan driver. ", howToUseLavapipe);
  return installed;
}

Candidate chooseDevice() {
  std::vector<Candidate> devices = allDevices();
  std::ranges::stable_sort(devices, {}, [](const Candidate &device) {
    return std::pair(isCpu(device), device.type != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  });
  const char *wanted = std::getenv(chooser);
  std::string refusals;
  for (const Candidate &device : devices) {
    const bool isWanted = !wanted || device.name.find(wanted) != std::string::npos;
    if (isWanted && device.lacks.empty()) {
      if (isCpu(device))
        std::fprintf(stderr, "%snote: running on %s, which is the CPU and not a GPU\n",
                     wanted ? "" : refusals.c_str(), device.name.c_str());
      return device;
    }
    refusals += "  " + device.name +
                (isWanted ? " lacks " + device.lacks : " does not match " + std::string(chooser)) +
                "\n";
  }
  fail("no Vulkan device will do:\n", refusals, "Try a newer driver. ", howToUseLavapipe);
}

Driver open() {
  const Candidate chosen = chooseDevice();
  VkPhysicalDeviceVulkan12Features features12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .storageBuffer8BitAccess = chosen.storage8,
      .shaderInt8 = chosen.int8,
      .bufferDeviceAddress = true};
  const VkPhysicalDeviceVulkan11Features features11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
      .pNext = &features12,
      .storageBuffer16BitAccess = chosen.storage16};
  const VkPhysicalDeviceFeatures features{
      .shaderFloat64 = chosen.float64, .shaderInt64 = true, .shaderInt16 = chosen.int16};
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = chosen.queueFamily,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo description{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                       .pNext = &features11,
                                       .queueCreateInfoCount = 1,
                                       .pQueueCreateInfos = &queue,
                                       .pEnabledFeatures = &features};
  Driver opened{chosen, nullptr, chosen.queueFamily};
  check(CALL(chosen.instance, vkCreateDevice)(chosen.handle, &description, nullptr, &opened.device),
        "opening " + chosen.name);
  const auto find = CALL(chosen.instance, vkGetDeviceProcAddr);
#define X(function)                                                                                \
  opened.function = reinterpret_cast<PFN_##function>(find(opened.device, #function));
  SCONS_MLIR_VULKAN_FUNCTIONS(X)
#undef X
  return opened;
}

} // namespace

const Driver &driver() {
  static const Driver &opened = *new Driver(open()); // buffers may be released as the process ends
  return opened;
}

void check(VkResult result, const std::string &doing) {
  switch (result) {
  case VK_ERROR_OUT_OF_HOST_MEMORY:
    throw device::OutOfMemory(doing + ": out of memory on the host");
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    throw device::OutOfMemory(doing + ": out of memory on the device");
  case VK_ERROR_DEVICE_LOST:
    fail(doing, ": the device was lost. The system may have ended a kernel that ran too long.");
  default:
    if (result < 0)
      fail(doing, ": Vulkan failed with VkResult ", result);
  }
}

} // namespace scons_mlir::vulkan
