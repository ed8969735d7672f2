// A whole program, as upstream's examples are: tensors, loops, a global and the runner utilities.
memref.global "private" constant @steps : memref<3xf32> = dense<[1.0, 2.0, 3.0]>

func.func private @printMemrefF32(memref<*xf32>)

func.func @show(%buffer: memref<*xf32>) {
  call @printMemrefF32(%buffer) : (memref<*xf32>) -> ()
  return
}

func.func @square(%from: memref<3xf32>, %to: memref<3xf32>) {
  linalg.mul ins(%from, %from : memref<3xf32>, memref<3xf32>) outs(%to : memref<3xf32>)
  return
}

func.func @main() {
  %steps = memref.get_global @steps : memref<3xf32>
  %squares = memref.alloca() : memref<3xf32>
  call @square(%steps, %squares) : (memref<3xf32>, memref<3xf32>) -> ()
  %unranked = memref.cast %squares : memref<3xf32> to memref<*xf32>
  call @show(%unranked) : (memref<*xf32>) -> ()

  %zero = arith.constant 0.0 : f32
  %sum = affine.for %i = 0 to 3 iter_args(%so_far = %zero) -> f32 {
    %square = affine.load %squares[%i] : memref<3xf32>
    %next = arith.addf %so_far, %square : f32
    affine.yield %next : f32
  }
  vector.print %sum : f32
  %pair = vector.broadcast %sum : f32 to vector<2xf32>
  vector.print %pair : vector<2xf32>
  return
}
