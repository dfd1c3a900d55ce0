"""Products of 16 × 16 blocks, in vector registers.

Loops this short spend more on their set-up than on arithmetic, so the instructions are written out.
LLVM cuts their vectors to the processor's width.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LINES = 16
STRIDE = 528
"""A block's lines lie this far apart in a flat array."""
_FUSED = ["contract"]
_VECTOR = ir.VectorType(ir.FloatType(), LINES)


def block_product(blocks: int, transposed: bool, adding: bool) -> Any:
    """Make a function of three float32 arrays, `out`, `left` and `right`, that start at blocks.

    It writes left·right, or leftᵀ·right, to `out` or adds it. `out` and `right` are `blocks` wide.
    """

    def emit(context: Any, builder: Any, signature: Any, arrays: Any) -> None:
        out, left, right = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args, arrays, strict=True)
        )

        def cell(array: Any, line: int, column: int) -> Any:
            return builder.gep(array, [ir.IntType(64)(line * STRIDE + column)])

        def vector(array: Any, line: int, block: int) -> Any:
            return builder.bitcast(cell(array, line, block * LINES), _VECTOR.as_pointer())

        def repeated(line: int, inner: int) -> Any:
            value = builder.load(cell(left, inner, line) if transposed else cell(left, line, inner))
            first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LINES)(None))

        # As many sums as the registers hold. Their number does not change the result.
        _, _, features = context.codegen().magic_tuple()
        at_once = 8 if "+avx512f" in features else 4 // blocks
        for start in range(0, LINES, at_once):
            lines = range(start, start + at_once)
            sums = {
                place: builder.load(vector(out, *place), align=4) if adding else _VECTOR(None)
                for place in product(lines, range(blocks))
            }
            for inner in range(LINES):
                factors = [builder.load(vector(right, inner, b), align=4) for b in range(blocks)]
                for line in lines:
                    scalar = repeated(line, inner)
                    for block, factor in enumerate(factors):
                        term = builder.fmul(scalar, factor, flags=_FUSED)
                        sums[line, block] = builder.fadd(sums[line, block], term, flags=_FUSED)
            for place, total in sums.items():
                builder.store(total, vector(out, *place), align=4)

    return intrinsic(lambda _, out, left, right: (types.void(out, left, right), emit))


def _ask_for_512_bits(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        # llvmlite's own `add` knows only the attributes that take no value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return types.void(), emit


use_widest_vectors: Any = intrinsic(_ask_for_512_bits)
"""On Intel, LLVM gives the calling function's loops half of the width unless it is asked."""
