// forward(pair=(a, b), exact=True, *, extra={"bias": c}) -> {"sum": a + b + c, "rest": [c, None]}
func.func @forward(%a: tensor<?xf32>, %b: tensor<?xf32>, %c: tensor<?xbf16>)
    -> (tensor<?xf32>, tensor<?xbf16>) attributes {scons_mlir.call = "{\"format\": 1, \"positional\": 2, \"parameters\": [[\"pair\", {\"tuple\": [0, 1]}], [\"exact\", {\"constant\": true}], [\"extra\", {\"dict\": {\"bias\": 2}}]], \"result\": {\"dict\": {\"sum\": 0, \"rest\": {\"list\": [1, {\"constant\": null}]}}}}"} {
  %wide = arith.extf %c : tensor<?xbf16> to tensor<?xf32>
  %pair = arith.addf %a, %b : tensor<?xf32>
  %sum = arith.addf %pair, %wide : tensor<?xf32>
  return %sum, %c : tensor<?xf32>, tensor<?xbf16>
}
