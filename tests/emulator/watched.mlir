// Kernels whose accesses can be counted by hand, and kernels that lack a barrier.

!floats = memref<4096xf32>
!tile = memref<1024xf32, #gpu.address_space<workgroup>>

gpu.module @watched {
  // Thread t copies element t * %step + %start to element t.
  gpu.func @gather(%to: !floats, %from: !floats, %step: index, %start: index) kernel {
    %thread = gpu.global_id x
    %place = affine.apply affine_map<(t)[step, start] -> (t * step + start)>(%thread)[%step, %start]
    %value = memref.load %from[%place] : !floats
    memref.store %value, %to[%thread] : !floats
    gpu.return
  }

  // Four neighbouring loads, which LLVM makes one.
  gpu.func @sum_fours(%to: !floats {llvm.noalias}, %from: !floats {llvm.align = 16, llvm.noalias})
      kernel {
    %thread = gpu.thread_id x
    %zero = arith.constant 0.0 : f32
    %sum = affine.for %n = 0 to 4 iter_args(%partial = %zero) -> f32 {
      %place = affine.apply affine_map<(t, n) -> (4 * t + n)>(%thread, %n)
      %value = memref.load %from[%place] : !floats
      %next = arith.addf %partial, %value : f32
      affine.yield %next : f32
    }
    memref.store %sum, %to[%thread] : !floats
    gpu.return
  }

  // In turn n, the lanes from n on write their element of row n.
  gpu.func @triangle(%rows: !floats, %turns: index) kernel {
    %lane = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %one = arith.constant 1.0 : f32
    scf.for %n = %c0 to %turns step %c1 {
      %takes_part = arith.cmpi uge, %lane, %n : index
      scf.if %takes_part {
        %place = affine.apply affine_map<(n, lane) -> (32 * n + lane)>(%n, %lane)
        memref.store %one, %rows[%place] : !floats
      }
    }
    gpu.return
  }

  // A matrix of %rows rows of 4, which lie %stride apart.
  gpu.func @open_sizes(%first: memref<f32>, %rows: index, %stride: index, %row: index) kernel {
    %matrix = memref.reinterpret_cast %first to offset: [0], sizes: [%rows, 4], strides: [%stride, 1]
        : memref<f32> to memref<?x4xf32, strided<[?, 1]>>
    %column = gpu.thread_id x
    %one = arith.constant 1.0 : f32
    memref.store %one, %matrix[%row, %column] : memref<?x4xf32, strided<[?, 1]>>
    gpu.return
  }

  // Lane l stores at word l * %step once, and then loads it %turns times.
  gpu.func @banks(%out: !floats, %step: index, %turns: index)
      workgroup(%tile: !tile, %next: !tile) kernel {
    %lane = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %one = arith.constant 1.0 : f32
    %place = arith.muli %lane, %step : index
    memref.store %one, %tile[%place] : !tile
    memref.store %one, %next[%lane] : !tile
    scf.for %n = %c0 to %turns step %c1 {
      gpu.barrier
      %value = memref.load %tile[%place] : !tile
      memref.store %value, %out[%lane] : !floats
    }
    %last = memref.load %next[%turns] : !tile // or LLVM would drop that array
    memref.store %last, %out[%lane] : !floats
    gpu.return
  }

  // Each thread takes the number of the thread %distance before it, or its own if there is none.
  gpu.func @pass_on(%out: !floats, %distance: index, %waits: i1) workgroup(%tile: !tile) kernel {
    %thread = gpu.thread_id x
    %integer = arith.index_cast %thread : index to i32
    %number = arith.sitofp %integer : i32 to f32
    memref.store %number, %tile[%thread] : !tile
    scf.if %waits {
      gpu.barrier
    }
    %before = arith.subi %thread, %distance : index
    %exists = arith.cmpi uge, %thread, %distance : index
    %source = arith.select %exists, %before, %thread : index
    %value = memref.load %tile[%source] : !tile
    memref.store %value, %out[%thread] : !floats
    gpu.return
  }

  gpu.func @take_tickets(%counter: memref<i32>, %tickets: memref<4096xi32>) kernel {
    %thread = gpu.global_id x
    %one = arith.constant 1 : i32
    %ticket = memref.atomic_rmw addi %one, %counter[] : (i32, memref<i32>) -> i32
    memref.store %ticket, %tickets[%thread] : memref<4096xi32>
    gpu.return
  }
}
