// In place of the output of 'split': kernels of plain loops, as the sparsifier writes them.
func.func @sparse_product(%starts: memref<?xindex>, %columns: memref<?xindex>, %values: memref<?xf64>, %x: memref<?xf64>) -> memref<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %bounds = memref.dim %starts, %c0 : memref<?xindex>
  %rows = arith.subi %bounds, %c1 : index
  %y = memref.alloc(%rows) : memref<?xf64>
  call @rows(%starts, %columns, %values, %x, %y) : (memref<?xindex>, memref<?xindex>, memref<?xf64>, memref<?xf64>, memref<?xf64>) -> ()
  return %y : memref<?xf64>
}
func.func @normalized(%x: memref<5x40xf32>) -> memref<5x40xf32> {
  %y = memref.alloc() : memref<5x40xf32>
  call @normalize(%x, %y) : (memref<5x40xf32>, memref<5x40xf32>) -> ()
  return %y : memref<5x40xf32>
}
func.func @searched(%bounds: memref<2xindex>, %x: memref<16xi32>) -> memref<3xi32> {
  %y = memref.alloc() : memref<3xi32>
  call @search(%bounds, %x, %y) : (memref<2xindex>, memref<16xi32>, memref<3xi32>) -> ()
  return %y : memref<3xi32>
}
func.func @turned(%x: memref<3x4x5xf32>) -> memref<5x3x4xf32> {
  %y = memref.alloc() : memref<5x3x4xf32>
  call @turn(%x, %y) : (memref<3x4x5xf32>, memref<5x3x4xf32>) -> ()
  return %y : memref<5x3x4xf32>
}
func.func private @turn(memref<3x4x5xf32>, memref<5x3x4xf32>)
func.func private @rows(memref<?xindex>, memref<?xindex>, memref<?xf64>, memref<?xf64>, memref<?xf64>)
func.func private @normalize(memref<5x40xf32>, memref<5x40xf32>)
func.func private @search(memref<2xindex>, memref<16xi32>, memref<3xi32>)

module @kernels {
  // y = 1 + A x. Every thread of a team would add to y if all stored.
  func.func @rows(%starts: memref<?xindex>, %columns: memref<?xindex>, %values: memref<?xf64>, %x: memref<?xf64>, %y: memref<?xf64>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %one = arith.constant 1.0 : f64
    %rows = memref.dim %y, %c0 : memref<?xf64>
    scf.parallel (%i) = (%c0) to (%rows) step (%c1) {
      memref.store %one, %y[%i] : memref<?xf64>
    }
    scf.parallel (%i) = (%c0) to (%rows) step (%c1) {
      %old = memref.load %y[%i] : memref<?xf64>
      %next = arith.addi %i, %c1 : index
      %begin = memref.load %starts[%i] : memref<?xindex>
      %end = memref.load %starts[%next] : memref<?xindex>
      %sum = scf.parallel (%k) = (%begin) to (%end) step (%c1) init (%old) -> f64 {
        %j = memref.load %columns[%k] : memref<?xindex>
        %a = memref.load %values[%k] : memref<?xf64>
        %b = memref.load %x[%j] : memref<?xf64>
        %term = arith.mulf %a, %b : f64
        scf.reduce(%term : f64) {
        ^bb0(%left: f64, %right: f64):
          %both = arith.addf %left, %right : f64
          scf.reduce.return %both : f64
        }
      }
      memref.store %sum, %y[%i] : memref<?xf64>
    }
    return
  }

  // Reverses each row, then takes its maximum off: each loop reads what other threads wrote.
  func.func @normalize(%x: memref<5x40xf32>, %y: memref<5x40xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c5 = arith.constant 5 : index
    %c39 = arith.constant 39 : index
    %c40 = arith.constant 40 : index
    %lowest = arith.constant 0xFF800000 : f32
    scf.parallel (%i) = (%c0) to (%c5) step (%c1) {
      scf.parallel (%j) = (%c0) to (%c40) step (%c1) {
        %mirrored = arith.subi %c39, %j : index
        %element = memref.load %x[%i, %j] : memref<5x40xf32>
        memref.store %element, %y[%i, %mirrored] : memref<5x40xf32>
      }
      %most = scf.parallel (%j) = (%c0) to (%c40) step (%c1) init (%lowest) -> f32 {
        %element = memref.load %y[%i, %j] : memref<5x40xf32>
        scf.reduce(%element : f32) {
        ^bb0(%left: f32, %right: f32):
          %larger = arith.maximumf %left, %right : f32
          scf.reduce.return %larger : f32
        }
      }
      scf.parallel (%j) = (%c0) to (%c40) step (%c1) {
        %element = memref.load %y[%i, %j] : memref<5x40xf32>
        %less = arith.subf %element, %most : f32
        memref.store %less, %y[%i, %j] : memref<5x40xf32>
      }
    }
    return
  }

  // Over every third element between two loaded bounds: the sum, and the exclusive or, for which
  // Kokkos has no reducer. Then the last of the Fibonacci numbers below that sum.
  func.func @search(%bounds: memref<2xindex>, %x: memref<16xi32>, %y: memref<3xi32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %begin = memref.load %bounds[%c0] : memref<2xindex>
    %end = memref.load %bounds[%c1] : memref<2xindex>
    %sum = scf.parallel (%k) = (%begin) to (%end) step (%c3) init (%one) -> i32 {
      %element = memref.load %x[%k] : memref<16xi32>
      scf.reduce(%element : i32) {
      ^bb0(%left: i32, %right: i32):
        %both = arith.addi %left, %right : i32
        scf.reduce.return %both : i32
      }
    }
    %mixed = scf.parallel (%k) = (%begin) to (%end) step (%c3) init (%zero) -> i32 {
      %element = memref.load %x[%k] : memref<16xi32>
      scf.reduce(%element : i32) {
      ^bb0(%left: i32, %right: i32):
        %both = arith.xori %left, %right : i32
        scf.reduce.return %both : i32
      }
    }
    %last:2 = scf.while (%a = %zero, %b = %one) : (i32, i32) -> (i32, i32) {
      %below = arith.cmpi slt, %b, %sum : i32
      scf.condition(%below) %a, %b : i32, i32
    } do {
    ^bb0(%a: i32, %b: i32):
      %c = arith.addi %a, %b : i32
      scf.yield %b, %c : i32, i32
    }
    memref.store %sum, %y[%c0] : memref<3xi32>
    memref.store %mixed, %y[%c1] : memref<3xi32>
    memref.store %last#0, %y[%c2] : memref<3xi32>
    return
  }

  // Moves the last axis to the front, and adds the largest of x[:, :, 0].
  func.func @turn(%x: memref<3x4x5xf32>, %y: memref<5x3x4xf32>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %c4 = arith.constant 4 : index
    %c5 = arith.constant 5 : index
    %lowest = arith.constant 0xFF800000 : f32
    %most = scf.parallel (%i, %j) = (%c0, %c0) to (%c3, %c4) step (%c1, %c1) init (%lowest) -> f32 {
      %element = memref.load %x[%i, %j, %c0] : memref<3x4x5xf32>
      scf.reduce(%element : f32) {
      ^bb0(%left: f32, %right: f32):
        %larger = arith.maximumf %left, %right : f32
        scf.reduce.return %larger : f32
      }
    }
    scf.parallel (%i, %j, %k) = (%c0, %c0, %c0) to (%c3, %c4, %c5) step (%c1, %c1, %c1) {
      %element = memref.load %x[%i, %j, %k] : memref<3x4x5xf32>
      %sum = arith.addf %element, %most : f32
      memref.store %sum, %y[%k, %i, %j] : memref<5x3x4xf32>
    }
    return
  }
}
