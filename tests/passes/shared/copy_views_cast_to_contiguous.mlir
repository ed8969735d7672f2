// Copies a strided view that is cast to a contiguous type with open strides.
// PASSES: passes.casts:copy_views_cast_to_contiguous

// CHECK-LABEL: @open_width
// CHECK: %[[WIDTH:.*]] = memref.dim %arg0, %c1
// CHECK: %[[COPY:.*]] = memref.alloc(%[[WIDTH]]) : memref<4x?xf32>
// CHECK: memref.copy %arg0, %[[COPY]]
// CHECK: memref.cast %[[COPY]]
func.func @open_width(%view: memref<4x?xf32, strided<[8, 1]>>) -> memref<4x?xf32> {
  %0 = memref.cast %view : memref<4x?xf32, strided<[8, 1]>> to memref<4x?xf32>
  return %0 : memref<4x?xf32>
}

// The types alone show that these rows follow each other.
// CHECK-LABEL: @open_height
// CHECK-NEXT: memref.cast %arg0
func.func @open_height(%view: memref<?x8xf32, strided<[8, 1]>>) -> memref<?x8xf32> {
  %0 = memref.cast %view : memref<?x8xf32, strided<[8, 1]>> to memref<?x8xf32>
  return %0 : memref<?x8xf32>
}
