"""What the fused pass needs inlined. The C library's logarithm is a call, which stops vectorisation.

The logarithms here are good to float32 rounding.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, int32, void
from numba.core import cgutils
from numba.core.types import UniTuple
from numba.extending import intrinsic

from fateflow.model.kinetics.scan import kernel

SQRT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
MANTISSA_BITS = 23
LOG_TWO = float(np.log(2))


@kernel
def log(x: float) -> float:
    exponent, mantissa = _split(x)
    return exponent * float32(LOG_TWO) + _log_near_one(mantissa - float32(1))


@kernel
def log_one_plus(x: float) -> float:
    exponent, mantissa = _split(float32(1) + x)
    return exponent * float32(LOG_TWO) + _log_near_one(x if exponent == 0 else mantissa - float32(1))


@kernel
def _log_near_one(excess: float) -> Any:
    """log(1 + excess) = 2 atanh(s), by the series of atanh."""
    s = excess / (float32(2) + excess)
    square = s * s
    return s * (float32(2) + square * (float32(2 / 3) + square * (float32(2 / 5) + square * float32(2 / 7))))


def _typed_split(typing_context: Any, x: Any) -> Any:
    """(e, m) with x = 2^e m and m in [sqrt(1/2), sqrt(2)). In LLVM's terms, as numba widens integers to 64 bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer, real = context.get_value_type(int32), context.get_value_type(float32)
        bits = builder.bitcast(arguments[0], integer)
        exponent = builder.ashr(builder.sub(bits, integer(SQRT_HALF_BITS)), integer(MANTISSA_BITS))
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, integer(MANTISSA_BITS))), real)
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(exponent, real), mantissa])

    return UniTuple(float32, 2)(float32), generate


def _typed_prefetch(typing_context: Any, address: Any) -> Any:
    """Ask for the memory at `address` to be read into the cache, and do not wait for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, integer = builder.inttoptr(arguments[0], cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, integer, integer, integer])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(function, [pointer, integer(0), integer(3), integer(1)])  # To read, to keep, and as data.

    return void(address), generate


_split: Any = intrinsic(_typed_split)
prefetch: Any = intrinsic(_typed_prefetch)
