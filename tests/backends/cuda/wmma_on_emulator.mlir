// gpu.subgroup_mma_* becomes wmma instructions.
func.func @f(%a: memref<16x16xf16>) -> memref<16x16xf16> {
  %c0 = arith.constant 0 : index
  %one = arith.constant 1 : index
  %warp = arith.constant 32 : index
  %out = memref.alloc() : memref<16x16xf16>
  gpu.launch blocks(%i, %j, %k) in (%gi = %one, %gj = %one, %gk = %one) threads(%x, %y, %z) in (%nx = %warp, %ny = %one, %nz = %one) {
    %tile = gpu.subgroup_mma_load_matrix %a[%c0, %c0] {leadDimension = 16 : index} : memref<16x16xf16> -> !gpu.mma_matrix<16x16xf16, "COp">
    gpu.subgroup_mma_store_matrix %tile, %out[%c0, %c0] {leadDimension = 16 : index} : !gpu.mma_matrix<16x16xf16, "COp">, memref<16x16xf16>
    gpu.terminator
  }
  return %out : memref<16x16xf16>
}
