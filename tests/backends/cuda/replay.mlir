// Entries that may be replayed as a graph, and entries that may not.

!fixed = tensor<300xi32>
!rows = tensor<2x300xi32>

// total += x * weight + y
func.func @accumulate(%x: !fixed, %y: !fixed, %weight: !fixed {scons_mlir.weight = "weight"},
                      %totals: !rows {scons_mlir.state = "totals"})
    -> (!fixed, !rows {scons_mlir.state = "totals"}) {
  %total = tensor.extract_slice %totals[1, 0] [1, 300] [1, 1] : !rows to !fixed
  %product = arith.muli %x, %weight : !fixed
  %term = arith.addi %product, %y : !fixed
  %sum = arith.addi %total, %term : !fixed
  %next = tensor.insert_slice %sum into %totals[1, 0] [1, 300] [1, 1] : !fixed into !rows
  return %sum, %next : !fixed, !rows
}

// The host branches on an argument that is passed by value.
func.func @by_value(%x: !fixed, %flag: i32) -> !fixed {
  %zero = arith.constant 0 : i32
  %squares = arith.cmpi ne, %flag, %zero : i32
  %out = tensor.empty() : !fixed
  %result = scf.if %squares -> !fixed {
    %square = linalg.mul ins(%x, %x : !fixed, !fixed) outs(%out : !fixed) -> !fixed
    scf.yield %square : !fixed
  } else {
    %double = linalg.add ins(%x, %x : !fixed, !fixed) outs(%out : !fixed) -> !fixed
    scf.yield %double : !fixed
  }
  return %result : !fixed
}

// The host branches on what is in the device's memory.
func.func @by_content(%x: !fixed, %flags: !fixed) -> !fixed {
  %first = arith.constant 0 : index
  %flag = tensor.extract %flags[%first] : !fixed
  %result = func.call @by_value(%x, %flag) : (!fixed, i32) -> !fixed
  return %result : !fixed
}

// Its result comes from the pool.
func.func @open_size(%x: tensor<?xi32>, %y: tensor<?xi32>) -> tensor<?xi32> {
  %sum = arith.addi %x, %y : tensor<?xi32>
  return %sum : tensor<?xi32>
}
