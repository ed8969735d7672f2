// It prints "5 7". Upstream does not widen the i8 for %d.
func.func @main() {
  %one = arith.constant 1 : index
  gpu.launch blocks(%i, %j, %k) in (%gi = %one, %gj = %one, %gk = %one) threads(%x, %y, %z) in (%nx = %one, %ny = %one, %nz = %one) {
    %small = arith.constant 5 : i8
    %wide = arith.constant 7 : i64
    gpu.printf "%d %lld\n", %small, %wide : i8, i64
    gpu.terminator
  }
  return
}
