"""The passes of `cg_kernels`, compiled so that each reads its vectors once and makes no temporaries.

There is no fastmath: the passes wait for memory anyway, and their bits stay independent of the CPU.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

from newt_yarn.algorithms.matrix_entries import Indices, Vector
from newt_yarn.algorithms.matrix_rows import Rows

_Kernel = TypeVar("_Kernel", bound=Callable[..., object])

_ENTRIES_AHEAD = 512
_VALUES_A_CACHE_LINE = 8


def compiled(kernel: _Kernel) -> _Kernel:
    try:
        return cast(_Kernel, numba.njit(kernel, nogil=True, cache=True))
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return cast(_Kernel, numba.njit(kernel, nogil=True))


@compiled
def turn(x: Vector, p: Vector, r: Vector, inverse_diagonal: Vector, alpha: float, beta: float) -> None:
    for i in range(len(x)):
        x[i] += alpha * p[i]
        p[i] = beta * p[i] + inverse_diagonal[i] * r[i]


def multiply(rows: Rows, p: Vector, q: Vector) -> float:
    matrix = rows.matrix
    unsigned = f"u{matrix.indices.itemsize}"  # numba tests every signed index for being negative
    return _multiply(matrix.indptr.view(unsigned), matrix.indices.view(unsigned), matrix.data, p, p[rows.own], q)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Asks the CPU to load array[index] into its cache. An index past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address, flag, flag, flag])
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        element = builder.bitcast(builder.gep(data, [arguments[1]]), address)
        to_read, keep_close, is_data = flag(0), flag(3), flag(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address], kind), [element, to_read, keep_close, is_data]
        )

    return numba.void(array, numba.intp), generate


@compiled
def _multiply(pointers: Indices, columns: Indices, values: Vector, p: Vector, own: Vector, q: Vector) -> float:
    product, fetched = 0.0, 0
    for i in range(len(q)):
        # Hardware prefetchers lose track in a loop over short rows, which then takes up to twice as long.
        while fetched < numba.intp(pointers[i + 1]) + _ENTRIES_AHEAD:
            _prefetch(values, fetched)
            _prefetch(columns, fetched)
            fetched += _VALUES_A_CACHE_LINE
        total = 0.0
        for k in range(pointers[i], pointers[i + 1]):
            total += values[k] * p[columns[k]]
        q[i] = total
        product += own[i] * total
    return product


@compiled
def descend(r: Vector, q: Vector, inverse_diagonal: Vector, alpha: float) -> tuple[float, float]:
    rz = rr = 0.0
    for i in range(len(r)):
        value = r[i] - alpha * q[i]
        r[i] = value
        rz += value * (inverse_diagonal[i] * value)
        rr += value * value
    return rz, rr
