// Where the last tile may be short, gives the others a copy of the work with constant sizes.
// PASSES: backends.kokkos.loops:separate_whole_tiles

// CHECK-LABEL: @short_last_tile
// CHECK: %[[SIZE:.*]] = affine.min
// CHECK: arith.cmpi eq, %[[SIZE]], %c8
// CHECK: scf.if
// CHECK-NEXT: %[[ROOM:.*]] = memref.alloc() : memref<8xf32>
// CHECK-NEXT: memref.reinterpret_cast %[[ROOM]] {{.*}} sizes: [%c8]
// CHECK: } else {
// CHECK-NEXT: %[[ROOM:.*]] = memref.alloc() : memref<8xf32>
// CHECK-NEXT: memref.reinterpret_cast %[[ROOM]] {{.*}} sizes: [%[[SIZE]]]
func.func @short_last_tile(%x: f32) {
  scf.forall (%i) in (4) {
    %size = affine.min affine_map<(i) -> (30 - i * 8, 8)>(%i)
    %tile = memref.alloc(%size) : memref<?xf32>
    linalg.fill ins(%x : f32) outs(%tile : memref<?xf32>)
  }
  return
}

// Without a temporary, there is nothing to keep in registers.
// CHECK-LABEL: @no_temporary
// CHECK-NOT: scf.if
func.func @no_temporary(%x: f32, %y: memref<30xf32>) {
  scf.forall (%i) in (4) {
    %size = affine.min affine_map<(i) -> (30 - i * 8, 8)>(%i)
    memref.store %x, %y[%size] : memref<30xf32>
  }
  return
}
