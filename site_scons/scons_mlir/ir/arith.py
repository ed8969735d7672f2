"""Families of arith's ops."""

#: On integers. They trap on a divisor of zero, and the signed ones on the least integer over -1.
SIGNED_DIVISIONS = ("arith.divsi", "arith.remsi", "arith.floordivsi", "arith.ceildivsi")
DIVISIONS = (*SIGNED_DIVISIONS, "arith.divui", "arith.remui", "arith.ceildivui")
