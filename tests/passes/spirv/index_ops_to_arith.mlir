// Spells a kernel's index ops in arith, which converts to SPIR-V without casts.
// PASSES: backends.spirv.gaps:index_ops_to_arith

// CHECK-LABEL: @device
// CHECK-NEXT: %[[BITS:.*]] = arith.constant 64 : index
// CHECK-NEXT: %[[SUM:.*]] = arith.addi %arg0, %[[BITS]]
// CHECK-NEXT: %[[PART:.*]] = arith.divui %[[SUM]], %arg0
// CHECK-NEXT: arith.cmpi ult, %[[PART]], %arg0
// CHECK-NEXT: arith.index_castui %[[PART]] : index to i32
gpu.module @kernels {
  gpu.func @device(%n: index) {
    %0 = index.sizeof
    %1 = index.add %n, %0
    %2 = index.divu %1, %n
    %3 = index.cmp ult(%2, %n)
    %4 = index.castu %2 : index to i32
    gpu.return
  }
}

// CHECK-LABEL: @host
// CHECK-NEXT: index.add
func.func @host(%n: index) -> index {
  %0 = index.add %n, %n
  return %0 : index
}
