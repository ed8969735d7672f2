// Tasks in tasks, in loops and in functions, and a tensor that the file frees itself.
async.func private @twice(%x: f32) -> !async.value<f32> {
  %y = arith.addf %x, %x : f32
  async.return %y : f32
}
async.func private @nothing() -> !async.token {
  async.return
}
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %t0, %negated = async.execute -> !async.value<tensor<4xf32>> {
    %t, %inner = async.execute -> !async.value<tensor<4xf32>> {
      %n = arith.negf %x : tensor<4xf32>
      async.yield %n : tensor<4xf32>
    }
    %n = async.await %inner : !async.value<tensor<4xf32>>
    async.yield %n : tensor<4xf32>
  }
  %group = async.create_group %c3 : !async.group
  %last:2 = scf.for %i = %c0 to %c3 step %c1 iter_args(%after = %t0, %v = %negated)
      -> (!async.token, !async.value<tensor<4xf32>>) {
    %t, %sum = async.execute [%after] (%v as %w: !async.value<tensor<4xf32>>)
        -> !async.value<tensor<4xf32>> {
      %scratch = bufferization.alloc_tensor() : tensor<4xf32>
      %twice = linalg.add ins(%w, %w : tensor<4xf32>, tensor<4xf32>)
          outs(%scratch : tensor<4xf32>) -> tensor<4xf32>
      %s = arith.negf %twice : tensor<4xf32>
      bufferization.dealloc_tensor %twice : tensor<4xf32>
      async.yield %s : tensor<4xf32>
    }
    %rank = async.add_to_group %t, %group : !async.token
    scf.yield %t, %sum : !async.token, !async.value<tensor<4xf32>>
  }
  async.await_all %group
  %done = async.call @nothing() : () -> !async.token
  async.await %done : !async.token
  %y = async.await %last#1 : !async.value<tensor<4xf32>>
  %first = tensor.extract %y[%c0] : tensor<4xf32>
  %promise = async.call @twice(%first) : (f32) -> !async.value<f32>
  %doubled = async.await %promise : !async.value<f32>
  %r = tensor.insert %doubled into %y[%c0] : tensor<4xf32>
  return %r : tensor<4xf32>
}
