// Each entry meets one of Vulkan's limits, or one of the schedules.
!open = tensor<?xf32>

func.func @negate(%x: !open) -> !open {
  %r = arith.negf %x : !open
  return %r : !open
}

func.func @sum(%x: !open) -> tensor<f32> {
  %start = arith.constant dense<0.5> : tensor<f32>
  %r = linalg.reduce {arith.addf} ins(%x : !open) outs(%start : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}

// Its steps must stay in order, so one invocation takes them all.
func.func @fold(%x: tensor<?xi32>) -> tensor<i32> {
  %start = arith.constant dense<1> : tensor<i32>
  %r = linalg.reduce ins(%x : tensor<?xi32>) outs(%start : tensor<i32>) dimensions = [0]
    (%new: i32, %old: i32) {
      %next = arith.subi %new, %old : i32
      linalg.yield %next : i32
    }
  return %r : tensor<i32>
}

func.func @matvec(%w: tensor<1100x256xbf16>, %x: tensor<256xf32>) -> tensor<1100xf32> {
  %zero = arith.constant dense<0.0> : tensor<1100xf32>
  %r = linalg.matvec ins(%w, %x : tensor<1100x256xbf16>, tensor<256xf32>)
      outs(%zero : tensor<1100xf32>) -> tensor<1100xf32>
  return %r : tensor<1100xf32>
}

func.func @matmul(%a: tensor<66x9xf32>, %b: tensor<9x68xf32>, %c: tensor<66x68xf32>)
    -> tensor<66x68xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<66x9xf32>, tensor<9x68xf32>)
      outs(%c : tensor<66x68xf32>) -> tensor<66x68xf32>
  return %r : tensor<66x68xf32>
}

// Slices that start at any address, and more arguments than 128 bytes hold.
func.func @slices(%x: tensor<?x?xi8>, %n: index, %scale: f32) -> tensor<?x?xf32> {
  %a = tensor.extract_slice %x[0, 1] [%n, %n] [1, 1] : tensor<?x?xi8> to tensor<?x?xi8>
  %b = tensor.extract_slice %x[1, 0] [%n, %n] [1, 2] : tensor<?x?xi8> to tensor<?x?xi8>
  %c = tensor.extract_slice %x[1, 3] [%n, %n] [2, 1] : tensor<?x?xi8> to tensor<?x?xi8>
  %d = tensor.extract_slice %x[2, 2] [%n, %n] [1, 1] : tensor<?x?xi8> to tensor<?x?xi8>
  %empty = tensor.empty(%n, %n) : tensor<?x?xf32>
  %r = linalg.map ins(%a, %b, %c, %d : tensor<?x?xi8>, tensor<?x?xi8>, tensor<?x?xi8>, tensor<?x?xi8>)
      outs(%empty : tensor<?x?xf32>) (%p: i8, %q: i8, %s: i8, %t: i8) {
    %left = arith.muli %p, %q : i8
    %right = arith.xori %s, %t : i8
    %both = arith.subi %left, %right : i8
    %real = arith.sitofp %both : i8 to f32
    %scaled = arith.mulf %real, %scale : f32
    linalg.yield %scaled : f32
  }
  return %r : tensor<?x?xf32>
}

// Launches without a download between them, each with a new buffer that is sized at run time.
func.func @rounds(%x: !open, %n: index) -> !open {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%y = %x) -> !open {
    %next = arith.addf %y, %x : !open
    scf.yield %next : !open
  }
  return %r : !open
}

func.func @fill(%x: f32, %n: index) -> !open {
  %r = tensor.splat %x[%n] : !open
  return %r : !open
}

func.func @double(%x: tensor<3xf64>) -> tensor<3xf64> {
  %r = arith.addf %x, %x : tensor<3xf64>
  return %r : tensor<3xf64>
}
