// Writes a count of tiles as one division, where lower-affine would make seven ops.
// PASSES: backends.kokkos.loops:spell_tile_counts

// CHECK-LABEL: @counts
// CHECK: %[[TILES:.*]] = arith.ceildivsi %arg0, %c8
// CHECK-NEXT: %[[SHIFTED:.*]] = affine.apply
// CHECK-NEXT: return %[[TILES]], %[[SHIFTED]]
func.func @counts(%n: index) -> (index, index) {
  %0 = affine.apply affine_map<()[n] -> (n ceildiv 8)>()[%n]
  %1 = affine.apply affine_map<()[n] -> ((n - 1) ceildiv 8)>()[%n]
  return %0, %1 : index, index
}
