// The custom and the generic forms of what MLIR 22 prints and 21 does not take.
!v = tensor<4xf32>
module attributes {tosa.target_env = #tosa.target_env<specification_version = "1.0", level = "8k", profiles = [pro_fp], extensions = [bf16]>} {
  func.func @f(%x: !v, %which: tensor<i1>) -> (!v, !v, !v, !v) {
    %low = arith.constant -1.0 : f32
    %high = arith.constant 2.0 : f32
    %six = arith.constant 6 : index
    %two = arith.constant 2 : index
    %three = arith.divui %six, %two exact : index
    %one = "arith.divsi"(%three, %three) <{isExact}> : (index, index) -> index
    %second = scf.execute_region -> f32 no_inline {
      %element = tensor.extract %x[%one] : !v
      scf.yield %element : f32
    }
    %0 = tensor.empty() : !v
    %custom = linalg.map ins(%x : !v) outs(%0 : !v)
      (%in: f32, %init: f32) {
        %1 = math.clampf %in to [%low, %high] : f32
        %sin, %cos = math.sincos %1 fastmath<contract> : f32
        %2 = arith.subf %sin, %cos : f32
        linalg.yield %2 : f32
      }
    %generic = "linalg.map"(%x, %0) ({
    ^bb0(%in: f32, %init: f32):
      %1 = "math.clampf"(%in, %second, %high) <{fastmath = #arith.fastmath<none>}> : (f32, f32, f32) -> f32
      %2:2 = "math.sincos"(%1) <{fastmath = #arith.fastmath<none>}> : (f32) -> (f32, f32)
      "linalg.yield"(%2#1) : (f32) -> ()
    }) : (!v, !v) -> !v
    %chosen = tosa.cond_if %which (%a = %x, %b = %custom) : tensor<i1> (!v, !v) -> !v {
    ^bb0(%a: !v, %b: !v):
      tosa.yield %b : !v
    } else {
    ^bb0(%a: !v, %b: !v):
      %1 = tosa.clamp %a {max_val = 3.5 : f32, min_val = 0.0 : f32, nan_mode = IGNORE} : (!v) -> !v
      tosa.yield %1 : !v
    }
    %other = tosa.cond_if %which : tensor<i1> -> !v {
      tosa.yield %x : !v
    } else {
      %1 = "tosa.maximum"(%x, %chosen) <{nan_mode = #tosa.nan_mode<IGNORE>}> : (!v, !v) -> !v
      tosa.yield %1 : !v
    }
    return %custom, %generic, %chosen, %other : !v, !v, !v, !v
  }
}
