"""What the Vulkan specification promises of every device, so that one build fits them all."""

#: Invocations. maxComputeWorkGroupInvocations and maxComputeWorkGroupSize[0] are at least 128.
WORKGROUP = 64
#: maxComputeWorkGroupCount, along each axis.
MOST_WORKGROUPS = 65535
#: maxPushConstantsSize is at least 128 bytes, and an argument takes 8.
PUSHED_SLOTS = 16
#: maxComputeSharedMemorySize, in bytes.
WORKGROUP_MEMORY = 16384
