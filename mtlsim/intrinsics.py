"""Single machine instructions for compiled loops, which Numba lacks or is slow to compile.

The Python bodies say what each one means. They run only under NUMBA_DISABLE_JIT.
"""

import functools
from typing import Any

import numpy as np

from mtlsim.arrays import Array

Pointer = Any


def pointer(array: Array, index: int) -> Pointer:
    """Where `array[index]` starts, in a C-contiguous vector or matrix. It is indexed like a vector, from 0 upwards.

    A loop over pointers compiles in about half the time of one over arrays, whose every index may count from the end.
    """
    return array[index:].reshape(-1)


def reinterpret(number: Any) -> Any:
    """The integer that has the bits of this float, or the float that has the bits of this integer."""
    bits = np.asarray(number)
    return bits.view(f"{'i' if bits.dtype.kind == 'f' else 'f'}{bits.itemsize}")[()]


def prefetch(address: Any) -> None:
    """Ask for the cache line at an address. This changes no result."""


@functools.cache
def register_intrinsics() -> None:
    """Give Numba the types and the instructions of the functions above."""
    from llvmlite import ir
    from numba import types
    from numba.extending import lower_builtin, type_callable

    def pointer_type(array: Any, index: Any) -> Any:
        if array.layout != "C" or array.ndim > 2:
            raise TypeError(f"a pointer needs a C-contiguous vector or matrix, not {array}")
        return types.CPointer(array.dtype)(array, types.intp)

    twins = {types.float32: types.int32, types.float64: types.int64}
    twins |= {integer: real for real, integer in twins.items()}
    type_callable(pointer)(lambda context: pointer_type)
    type_callable(reinterpret)(lambda context: lambda number: twins[number])
    type_callable(prefetch)(lambda context: lambda address: types.void(types.int64))

    @lower_builtin(pointer, types.Array, types.intp)
    def lower_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1]
        if signature.args[0].ndim == 2:
            offset = builder.mul(offset, builder.extract_value(array.shape, 1))
        return builder.gep(array.data, [offset])

    @lower_builtin(reinterpret, types.Number)
    def lower_reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    @lower_builtin(prefetch, types.int64)
    def lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [builder.inttoptr(arguments[0], address), number(0), number(3), number(1)])
