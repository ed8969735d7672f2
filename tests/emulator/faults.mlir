// Kernels that are launched wrongly, or are wrong.

!floats = memref<1048576xf32>
!bytes = memref<?xi8, #gpu.address_space<workgroup>>
!tile = memref<1024xf32, #gpu.address_space<workgroup>>

gpu.module @faults {
  // Block i copies element i - %back, if i is below %count.
  gpu.func @copy(%to: !floats, %from: !floats, %count: index, %back: index) kernel {
    %block = gpu.block_id x
    %inside = arith.cmpi ult, %block, %count : index
    scf.if %inside {
      %place = arith.subi %block, %back : index
      %value = memref.load %from[%place] : !floats
      memref.store %value, %to[%block] : !floats
    }
    gpu.return
  }

  gpu.func @at_most_64() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    gpu.return
  }

  llvm.func @exactly_8_by_4() attributes {gpu.kernel, nvvm.kernel, nvvm.reqntid = array<i32: 8, 4>} {
    llvm.return
  }

  // It has 4 KiB of static shared memory, and stores at a byte of its dynamic.
  gpu.func @store_shared(%byte: index) workgroup(%static: !tile) kernel {
    %thread = gpu.thread_id x
    %integer = arith.index_cast %byte : index to i32
    %number = arith.sitofp %integer : i32 to f32
    %dynamic = gpu.dynamic_shared_memory : !bytes
    memref.store %number, %static[%thread] : !tile
    %block = gpu.block_id x
    %kept = memref.load %static[%block] : !tile
    %small = arith.fptosi %kept : f32 to i8
    memref.store %small, %dynamic[%byte] : !bytes
    gpu.return
  }

  llvm.func @copy_vector(%to: !llvm.ptr, %from: !llvm.ptr, %toStart: i64, %fromStart: i64)
      attributes {gpu.kernel, nvvm.kernel} {
    %source = llvm.getelementptr %from[%fromStart] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %target = llvm.getelementptr %to[%toStart] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %value = llvm.load %source {alignment = 16} : !llvm.ptr -> vector<4xf32>
    llvm.store %value, %target : vector<4xf32>, !llvm.ptr
    llvm.return
  }

  gpu.func @promise(%declared: !floats {llvm.align = 16}, %assumed: !floats) kernel {
    %aligned = memref.assume_alignment %assumed, 16 : !floats
    %zero = arith.constant 0.0 : f32
    affine.for %n = 0 to 4 { // on that promise, LLVM makes these one store
      memref.store %zero, %aligned[%n] : !floats
    }
    gpu.return
  }

  // Threads below %split wait at barrier 0, and the rest at barrier 1.
  gpu.func @two_barriers(%split: index) kernel {
    %thread = gpu.thread_id x
    %late = arith.cmpi uge, %thread, %split : index
    %id = arith.extui %late : i1 to i32
    nvvm.barrier id = %id
    gpu.return
  }

  // Threads below %split shuffle, and the rest wait at a barrier.
  gpu.func @shuffle_or_barrier(%split: index, %mask: i32) kernel {
    %thread = gpu.thread_id x
    %early = arith.cmpi ult, %thread, %split : index
    scf.if %early {
      %taken = nvvm.shfl.sync bfly %mask, %mask, %mask, %mask : i32 -> i32
    } else {
      gpu.barrier
    }
    gpu.return
  }

  gpu.func @assert_below(%limit: index) kernel {
    %block = gpu.block_id x
    %below = arith.cmpi ult, %block, %limit : index
    gpu.barrier
    cf.assert %below, "past the limit"
    gpu.return
  }

  gpu.func @divide(%out: memref<1xi32>, %a: i32, %b: i32) kernel {
    %c0 = arith.constant 0 : index
    %quotient = arith.divsi %a, %b : i32
    memref.store %quotient, %out[%c0] : memref<1xi32>
    gpu.return
  }
}
