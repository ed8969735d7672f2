"""Families of arith's ops."""

#: On integers. They trap on a divisor of zero, and the signed ones on the least integer over -1.
SIGNED_DIVISIONS = ("arith.divsi", "arith.remsi", "arith.floordivsi", "arith.ceildivsi")
DIVISIONS = (*SIGNED_DIVISIONS, "arith.divui", "arith.remui", "arith.ceildivui")

_FOR_INDEX = {"casts": "index_cast", "castu": "index_castui", "constant": "constant"}


def as_arith(name: str) -> str:
    """For an op of the index dialect, which mostly lacks only the last i. Any other name stays."""
    last = name.rpartition(".")[2]
    return f"arith.{_FOR_INDEX.get(last, f'{last}i')}" if name.startswith("index.") else name
