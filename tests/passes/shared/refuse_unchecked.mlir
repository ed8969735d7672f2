// Refuses lookups and divisions that a script has put out of the checks' reach.
// PASSES: passes.scripts:refuse_unchecked

// ERROR: could no longer be checked
func.func @by_vector(%x: vector<4xi32>, %y: vector<4xi32>) -> vector<4xi32> {
  %q = arith.divsi %x, %y : vector<4xi32>
  return %q : vector<4xi32>
}

// -----

// CHECK: arith.divsi
func.func @by_constant(%x: vector<4xi32>) -> vector<4xi32> {
  %y = arith.constant dense<3> : vector<4xi32>
  %q = arith.divsi %x, %y : vector<4xi32>
  return %q : vector<4xi32>
}
