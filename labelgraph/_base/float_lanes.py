"""Sixteen single-precision numbers as one value in a kernel.

numba vectorises no loop that may stop early. With this type a kernel treats sixteen labels at
once, and then branches on a *mask*, an integer with one bit per lane. The arithmetic operators
work lane by lane. LLVM splits the vector on processors whose registers are narrower.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numpy.polynomial import Chebyshev, Polynomial

from labelgraph._base.jit import inline
from labelgraph._base.types import Array

WIDTH = 16
EVERY_LANE = 2**WIDTH - 1

_INT = ir.IntType(32)
_VECTOR, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(_INT, WIDTH)
_ZEROS = _VECTOR(None)
_ONE = 0x3F800000  # the bits of 1.0
_GOLDEN = 0x9E3779B9

# The first parameter of an intrinsic is the compiler's; callers pass the others.
intrinsic: Callable[..., Any] = extending.intrinsic


class _FloatLanes(types.Type):
    """The type of such a value inside a kernel."""


_LANES = _FloatLanes("FloatLanes")


@extending.register_model(_FloatLanes)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _FloatLanes) -> None:
        super().__init__(manager, kind, _VECTOR)


def empty_lanes(n_rows: int, n_columns: int) -> Array:
    """Return a float32 matrix whose rows are padded to whole blocks and start on cache lines."""
    width = -(-n_columns // WIDTH) * WIDTH
    memory = np.empty(n_rows * width + WIDTH, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start - WIDTH].reshape(n_rows, width)


def _emitting(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _each(integer: int) -> Any:
    return _INTEGERS([integer] * WIDTH)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    row = builder.mul(arguments[1], builder.extract_value(matrix.shape, 1))
    first = builder.bitcast(builder.gep(matrix.data, [row]), _VECTOR.as_pointer())
    return builder.gep(first, [arguments[2]])


@intrinsic
def load(_: Any, matrix: Any, row: Any, block: Any) -> Any:
    """Return a block of one row of a matrix from ``empty_lanes``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_VECTOR)

    return _LANES(matrix, types.intp, types.intp), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, block: Any, lanes: Any) -> Any:
    """Overwrite a block of one row of a matrix from ``empty_lanes``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, _LANES), generate


@intrinsic
def prefetch(_: Any, vector: Any, place: Any) -> Any:
    """Start to fetch an entry of a vector into the cache. Any place is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(vector, types.intp), generate


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """Return a number in every lane."""

    def emit(builder: Any, number: Any) -> Any:
        first = builder.insert_element(_ZEROS, number, _INT(0))
        return builder.shuffle_vector(first, first, _INTEGERS(None))

    return _emitting(_LANES(types.float32), emit)


@intrinsic
def lane_of(_: Any, lanes: Any, lane: Any) -> Any:
    """Return the number in one lane."""
    return _emitting(types.float32(_LANES, types.intp), ir.IRBuilder.extract_element)


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """Return the larger number in each lane."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return _emitting(_LANES(_LANES, _LANES), emit)


@intrinsic
def exceeds(_: Any, a: Any, b: Any) -> Any:
    """Return the mask of the lanes in which a > b."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return _emitting(types.int64(_LANES, _LANES), emit)


@intrinsic
def masked(_: Any, lanes: Any, mask: Any) -> Any:
    """Return the lanes of a mask, and 0 in the others."""

    def emit(builder: Any, lanes: Any, mask: Any) -> Any:
        bits = builder.trunc(mask, ir.IntType(WIDTH))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(flags, lanes, _ZEROS)

    return _emitting(_LANES(_LANES, types.int64), emit)


@intrinsic
def first_lane(_: Any, mask: Any) -> Any:
    """Return the lowest lane of a mask that is not empty."""
    return _emitting(
        types.int64(types.int64), lambda builder, mask: builder.cttz(mask, ir.IntType(1)(1))
    )


@intrinsic
def shifted(_: Any, lanes: Any, first: Any) -> Any:
    """Return the numbers moved up by one lane, with ``first`` in the lowest."""

    def emit(builder: Any, lanes: Any, first: Any) -> Any:
        sources = _INTEGERS([WIDTH, *range(WIDTH - 1)])
        return builder.shuffle_vector(
            lanes, builder.insert_element(_ZEROS, first, _INT(0)), sources
        )

    return _emitting(_LANES(_LANES, types.float32), emit)


@intrinsic
def running_totals(_: Any, lanes: Any) -> Any:
    """Return in each lane the total of the lanes up to it."""

    def emit(builder: Any, lanes: Any) -> Any:
        for shift in 1, 2, 4, 8:
            sources = _INTEGERS([WIDTH + lane - shift for lane in range(WIDTH)])
            lanes = builder.fadd(lanes, builder.shuffle_vector(_ZEROS, lanes, sources))
        return lanes

    return _emitting(_LANES(_LANES), emit)


@intrinsic
def largest(_: Any, lanes: Any) -> Any:
    """Return the largest of the numbers, in every lane."""

    def emit(builder: Any, lanes: Any) -> Any:
        for shift in 1, 2, 4, 8:
            sources = _INTEGERS([lane ^ shift for lane in range(WIDTH)])
            others = builder.shuffle_vector(lanes, lanes, sources)
            lanes = builder.select(builder.fcmp_ordered(">", lanes, others), lanes, others)
        return lanes

    return _emitting(_LANES(_LANES), emit)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def emit(builder: Any, a: Any, b: Any) -> Any:
            return getattr(builder, instruction)(a, b, flags=["contract"])

        return _emitting(_LANES(_LANES, _LANES), emit)

    def implementation(a: Any, b: Any) -> Any:
        def applied(a: Any, b: Any) -> Any:
            return apply(a, b)

        return applied if a == b == _LANES else None

    overload: Callable[..., Any] = extending.overload
    overload(operation, jit_options={"forceinline": True, "_nrt": False})(implementation)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _series(function: Callable[[Array], Array], degree: int, *domain: float) -> tuple[float, ...]:
    fitted = Chebyshev.interpolate(function, degree, domain).convert(kind=Polynomial)
    # Their last bits in double precision depend on the processor, and cached kernels must not.
    return tuple(map(float, fitted.coef[::-1].astype(np.float32)))


_EXP2_SERIES = _series(lambda x: np.expm1(x * math.log(2)) / x, 3, -0.5, 0.5)
_LOG1P_SERIES = _series(lambda x: np.log1p(x) / x, 6, 0.0, 1.0)
#: Adding this rounds to an integer, which then stands in the low bits as a biased exponent.
_ROUNDER = 1.5 * 2**23 + 127


@intrinsic
def _as_exponent(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        bits = builder.shl(builder.bitcast(lanes, _INTEGERS), _each(23))
        return builder.bitcast(bits, _VECTOR)

    return _emitting(_LANES(_LANES), emit)


@intrinsic
def _smaller(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), a, b)

    return _emitting(_LANES(_LANES, _LANES), emit)


@inline
def _polynomial(series: tuple[float, ...], x: Any) -> Any:
    total = repeat(series[0])
    for coefficient in series[1:]:
        total = total * x + repeat(coefficient)
    return total


@inline
def _exp2(x: Any) -> Any:
    """Return 2**x, with x held between -100 and 100."""
    x = _smaller(larger(x, repeat(-100.0)), repeat(100.0))
    rounded = x + repeat(_ROUNDER)
    rest = x - (rounded - repeat(_ROUNDER))
    return (_polynomial(_EXP2_SERIES, rest) * rest + repeat(1.0)) * _as_exponent(rounded)


@inline
def sigmoid(x: Any) -> Any:
    """Return 1 / (1 + e**-x), within a relative 2e-5, and no less than 1e-31."""
    return repeat(1.0) / (repeat(1.0) + _exp2(x * repeat(-1 / math.log(2))))


@inline
def softplus_tail(x: Any) -> Any:
    """Return log(1 + e**-|x|), within a relative 2e-5, and no less than 1e-31."""
    small = _exp2(larger(x, repeat(0.0) - x) * repeat(-1 / math.log(2)))
    return small * _polynomial(_LOG1P_SERIES, small)


@intrinsic
def _hashed(_: Any, key: Any, block: Any) -> Any:
    """Return random numbers from 1 up to 2: MurmurHash3's finaliser, of a key and each position."""

    def emit(builder: Any, key: Any, block: Any) -> Any:
        def spread(number: Any) -> Any:
            first = builder.insert_element(_INTEGERS(None), builder.trunc(number, _INT), _INT(0))
            return builder.shuffle_vector(first, first, _INTEGERS(None))

        start = builder.add(key, builder.mul(block, block.type(WIDTH * _GOLDEN)))
        bits = builder.add(spread(start), _INTEGERS([lane * _GOLDEN for lane in range(WIDTH)]))
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, _each(16))), _each(0x85EBCA6B))
        bits = builder.xor(bits, spread(builder.lshr(key, key.type(32))))
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, _each(13))), _each(0xC2B2AE35))
        return builder.bitcast(builder.or_(builder.lshr(bits, _each(9)), _each(_ONE)), _VECTOR)

    return _emitting(_LANES(types.uint64, types.int64), emit)


@intrinsic
def _mantissa(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        bits = builder.and_(builder.bitcast(lanes, _INTEGERS), _each(2**23 - 1))
        return builder.bitcast(builder.or_(bits, _each(_ONE)), _VECTOR)

    return _emitting(_LANES(_LANES), emit)


@intrinsic
def _exponent(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        biased = builder.lshr(builder.bitcast(lanes, _INTEGERS), _each(23))
        return builder.sitofp(builder.sub(biased, _each(127)), _VECTOR)

    return _emitting(_LANES(_LANES), emit)


@inline
def logistic_noise(key: np.uint64, block: int) -> Any:
    """Return one block of the standard logistic numbers of a random key. They lie within ±17."""
    uniform = (_hashed(key, block) - repeat(1.0)) + repeat(2.0**-24)
    odds = uniform / (repeat(1.0) - uniform)
    rest = _mantissa(odds) - repeat(1.0)
    return _exponent(odds) * repeat(math.log(2)) + rest * _polynomial(_LOG1P_SERIES, rest)
