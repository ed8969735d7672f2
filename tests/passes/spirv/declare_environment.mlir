// Tells the conversion to SPIR-V what it may use: version 1.5, addresses and all element types.
// PASSES: backends.spirv.interface:declare_environment

// CHECK: module attributes {spirv.target_env = #spirv.target_env<#spirv.vce<v1.5,
// CHECK-SAME: PhysicalStorageBufferAddresses
// CHECK-SAME: Float64
// CHECK-SAME: SPV_KHR_physical_storage_buffer
gpu.module @kernels {
}
