// y += 2 * x by an outlined kernel, then `count` launches that each add 1 to y[0] and y[1].
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @axpy(%x: memref<64xf32>, %y: memref<64xf32>) kernel {
      %i = gpu.global_id x
      %a = memref.load %x[%i] : memref<64xf32>
      %b = memref.load %y[%i] : memref<64xf32>
      %twice = arith.addf %a, %a : f32
      %sum = arith.addf %twice, %b : f32
      memref.store %sum, %y[%i] : memref<64xf32>
      gpu.return
    }
  }

  func.func @forward(%x: memref<64xf32>, %y: memref<64xf32>, %count: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c32 = arith.constant 32 : index
    %one = arith.constant 1.0 : f32
    %unranked = memref.cast %x : memref<64xf32> to memref<*xf32>
    gpu.host_register %unranked : memref<*xf32>
    %device = gpu.alloc () : memref<64xf32>
    gpu.memcpy %device, %y : memref<64xf32>, memref<64xf32>
    gpu.launch_func @kernels::@axpy blocks in (%c2, %c1, %c1) threads in (%c32, %c1, %c1)
        args(%x : memref<64xf32>, %device : memref<64xf32>)
    gpu.memcpy %y, %device : memref<64xf32>, memref<64xf32>
    gpu.dealloc %device : memref<64xf32>

    scf.for %step = %c0 to %count step %c1 {
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%sx = %c2, %sy = %c1, %sz = %c1) {
        %old = memref.load %y[%tx] : memref<64xf32>
        %new = arith.addf %old, %one : f32
        memref.store %new, %y[%tx] : memref<64xf32>
        gpu.terminator
      }
    }
    return
  }
}
