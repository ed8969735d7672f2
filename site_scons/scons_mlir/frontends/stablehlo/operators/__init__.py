"""Patterns for what StableHLO's own lowering lacks, gets wrong, or does only for static sizes."""

from scons_mlir.frontends.stablehlo.operators import (
    control,
    custom_calls,
    elements,
    gathers,
    products,
    reductions,
    scatters,
    selections,
    shapes,
    sorts,
)
from scons_mlir.frontends.stablehlo.view import Pattern

_FAMILIES = (
    control,
    custom_calls,
    elements,
    gathers,
    products,
    reductions,
    scatters,
    selections,
    shapes,
    sorts,
)
PATTERNS: dict[str, Pattern] = {
    name: pattern for family in _FAMILIES for name, pattern in family.PATTERNS.items()
}
