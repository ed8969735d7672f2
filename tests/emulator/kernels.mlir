// Kernels that are right. test_emulator.py adds one for each shuffle, reduction and math function.

!floats = memref<1048576xf32>
!integers = memref<1048576xi32>
!bytes = memref<?xi8, #gpu.address_space<workgroup>>
!tile = memref<256xf32, #gpu.address_space<workgroup>>

gpu.module @kernels {
  // Each thread writes its block's index, its own and its lane, as decimal digits.
  gpu.func @indices(%out: !integers) kernel {
    %bx = gpu.block_id x
    %by = gpu.block_id y
    %bz = gpu.block_id z
    %tx = gpu.thread_id x
    %ty = gpu.thread_id y
    %tz = gpu.thread_id z
    %gx = gpu.grid_dim x
    %gy = gpu.grid_dim y
    %nx = gpu.block_dim x
    %ny = gpu.block_dim y
    %nz = gpu.block_dim z
    %lane = gpu.lane_id
    %place = affine.linearize_index [%bz, %by, %bx, %tz, %ty, %tx] by (%gy, %gx, %nz, %ny, %nx) : index
    %digits = affine.linearize_index [%bz, %by, %bx, %tz, %ty, %tx, %lane] by (10, 10, 10, 10, 10, 100) : index
    %value = arith.index_cast %digits : index to i32
    memref.store %value, %out[%place] : !integers
    gpu.return
  }

  // A warp for each row. Warps past the last row leave at once.
  gpu.func @matvec(%matrix: memref<1048576xbf16>, %vector: !floats, %out: !floats,
                   %rows: index, %columns: index) kernel {
    %c0 = index.constant 0 // loads the dialect: without it, lowering gpu.global_id crashes
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    %c256 = arith.constant 256 : index
    %zero = arith.constant 0.0 : f32
    %thread = gpu.global_id x
    %row = arith.divui %thread, %c32 : index
    %lane = arith.remui %thread, %c32 : index
    %inside = arith.cmpi ult, %row, %rows : index
    scf.if %inside {
      %first = arith.muli %lane, %c8 : index
      %part = scf.for %piece = %first to %columns step %c256 iter_args(%outer = %zero) -> f32 {
        %inner = scf.for %k = %c0 to %c8 step %c1 iter_args(%sum = %outer) -> f32 {
          %column = arith.addi %piece, %k : index
          %place = affine.linearize_index [%row, %column] by (%columns) : index
          %narrow = memref.load %matrix[%place] : memref<1048576xbf16>
          %a = arith.extf %narrow : bf16 to f32
          %x = memref.load %vector[%column] : !floats
          %product = arith.mulf %a, %x : f32
          %next = arith.addf %sum, %product : f32
          scf.yield %next : f32
        }
        scf.yield %inner : f32
      }
      %total = func.call @sum_lanes(%part) : (f32) -> f32
      %leads = arith.cmpi eq, %lane, %c0 : index
      scf.if %leads {
        memref.store %total, %out[%row] : !floats
      }
    }
    gpu.return
  }

  func.func @sum_lanes(%part: f32) -> f32 {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %c5 = arith.constant 5 : i32
    %c32 = arith.constant 32 : i32
    %total = scf.for %step = %c0 to %c5 step %c1 iter_args(%sum = %part) -> f32 : i32 {
      %distance = arith.shli %c1, %step : i32
      %other, %valid = gpu.shuffle xor %sum, %distance, %c32 : f32
      %next = arith.addf %sum, %other : f32
      scf.yield %next : f32
    }
    return %total : f32
  }

  // Upstream's lowering: shuffles with partial masks, shared memory and barriers.
  gpu.func @block_sum(%data: !floats) kernel {
    %thread = gpu.global_id x
    %value = memref.load %data[%thread] : !floats
    %sum = gpu.all_reduce add %value uniform {} : (f32) -> f32
    memref.store %sum, %data[%thread] : !floats
    gpu.return
  }

  // Reverses the first %count of a block's values in `a` through static shared memory, and in `b`
  // through dynamic. The other threads exit without meeting the barrier.
  gpu.func @reverse(%a: !floats, %b: !floats, %count: index) workgroup(%static: !tile) kernel {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %bytes = gpu.dynamic_shared_memory : !bytes
    %dynamic = memref.view %bytes[%c0][] : !bytes to !tile
    %thread = gpu.thread_id x
    %place = gpu.global_id x
    %inside = arith.cmpi ult, %thread, %count : index
    scf.if %inside {
      %x = memref.load %a[%place] : !floats
      %y = memref.load %b[%place] : !floats
      memref.store %x, %static[%thread] : !tile
      memref.store %y, %dynamic[%thread] : !tile
      gpu.barrier
      %last = arith.subi %count, %c1 : index
      %mirror = arith.subi %last, %thread : index
      %u = memref.load %static[%mirror] : !tile
      %v = memref.load %dynamic[%mirror] : !tile
      memref.store %u, %a[%place] : !floats
      memref.store %v, %b[%place] : !floats
    }
    gpu.return
  }

  // Each pair of warps swaps its values at a barrier of its own.
  gpu.func @swap_warps(%data: !floats) workgroup(%shared: !tile) kernel {
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : i32
    %thread = gpu.thread_id x
    %x = memref.load %data[%thread] : !floats
    memref.store %x, %shared[%thread] : !tile
    %number = arith.index_cast %thread : index to i32
    %pair = arith.divui %number, %c64 : i32
    nvvm.barrier id = %pair number_of_threads = %c64
    %partner = arith.xori %thread, %c32 : index
    %y = memref.load %shared[%partner] : !tile
    memref.store %y, %data[%thread] : !floats
    gpu.return
  }

  gpu.func @read_fresh_shared(%data: !floats) workgroup(%shared: !tile) kernel {
    %thread = gpu.thread_id x
    %place = gpu.global_id x
    %given = memref.load %data[%place] : !floats
    %fresh = memref.load %shared[%thread] : !tile
    memref.store %given, %shared[%thread] : !tile
    memref.store %fresh, %data[%place] : !floats
    gpu.return
  }

  // Each thread takes a ticket, and adds its value to the total.
  gpu.func @atomics(%values: !floats, %total: !floats, %counter: !integers, %tickets: !integers) kernel {
    %c0 = arith.constant 0 : index
    %one = arith.constant 1 : i32
    %thread = gpu.global_id x
    %value = memref.load %values[%thread] : !floats
    %before = memref.atomic_rmw addf %value, %total[%c0] : (f32, !floats) -> f32
    %ticket = memref.atomic_rmw addi %one, %counter[%c0] : (i32, !integers) -> i32
    memref.store %ticket, %tickets[%thread] : !integers
    gpu.return
  }

  gpu.func @narrow(%wide: !floats, %half: memref<1048576xf16>, %brain: memref<1048576xbf16>,
                   %wider: memref<1048576xf64>, %half_of_wider: memref<1048576xf16>) kernel {
    %thread = gpu.global_id x
    %x = memref.load %wide[%thread] : !floats
    %y = memref.load %wider[%thread] : memref<1048576xf64>
    %h = arith.truncf %x : f32 to f16
    %b = arith.truncf %x : f32 to bf16
    %g = arith.truncf %y : f64 to f16
    memref.store %h, %half[%thread] : memref<1048576xf16>
    memref.store %b, %brain[%thread] : memref<1048576xbf16>
    memref.store %g, %half_of_wider[%thread] : memref<1048576xf16>
    gpu.return
  }

  // Each thread keeps its value in a local array and on the heap while the others run.
  gpu.func @keep(%data: !floats, %slot: index)
      private(%local: memref<20000xf32, #gpu.address_space<private>>) kernel {
    %c0 = arith.constant 0 : index
    %thread = gpu.thread_id x
    %heap = memref.alloc(%slot) : memref<?xf32>
    %x = memref.load %data[%thread] : !floats
    memref.store %x, %local[%slot] : memref<20000xf32, #gpu.address_space<private>>
    memref.store %x, %heap[%c0] : memref<?xf32>
    gpu.barrier
    %last = arith.constant 19999 : index
    %y = memref.load %local[%last] : memref<20000xf32, #gpu.address_space<private>>
    %z = memref.load %heap[%c0] : memref<?xf32>
    %inverse = nvvm.rcp.approx.ftz.f %z : f32
    %sum = arith.addf %y, %inverse : f32
    memref.store %sum, %data[%thread] : !floats
    gpu.return
  }

  gpu.func @print(%small: i32, %half: f16, %large: i64, %real: f64) kernel {
    %block = gpu.block_id x
    gpu.printf "%lld: %4d %.2f %lld %g 100%%\n", %block, %small, %half, %large, %real
        : index, i32, f16, i64, f64
    gpu.return
  }

  // generated
}
