"""How to draw a node of each family of operators."""

import math
from collections.abc import Callable
from typing import Any

from draw import ANY, FLOATS, NUMBERS, Draw

RECIPES: list[Callable[[Draw], None]] = []
recipe = RECIPES.append


@recipe
def unary(d: Draw) -> None:
    names = "Abs Ceil Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Neg Relu Round Sigmoid Sign Sin Tanh"
    d.node(d.choice(names.split()), d.tensor(d.shape(), d.choice(NUMBERS)))


@recipe
def binary(d: Draw) -> None:
    names = "Add Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul PRelu Sub Sum"
    shape, dtype = d.shape(), d.choice(NUMBERS)
    other = [d.choice([1, length]) for length in shape[d.randint(0, len(shape)) :]]
    d.node(d.choice(names.split()), d.tensor(shape, dtype), d.filled(other, dtype))


@recipe
def divide(d: Draw) -> None:
    op, dtype = d.choice(["Div", "Mod"]), d.choice(["int8", "int32", "int64"])
    divisors = d.operand([d.choice([-100, -7, -2, 1, 3, 127]) for _ in range(3)], dtype)
    d.node(op, d.tensor([9, 3], dtype), divisors, fmod=d.randint(0, 1) if op == "Mod" else None)


@recipe
def reduce(d: Draw) -> None:
    op, shape = "Reduce" + d.choice(["L1", "L2", "Max", "Mean", "Min", "Sum", "SumSquare"]), d.integers(3, 1, 6)
    axes, x = d.axes(3, d.randint(0, 3)), d.tensor(shape, d.choice([*FLOATS, "int32", "int64"]))
    d.listing(op, x, 13 if op == "ReduceSum" else 18, "axes", axes, keepdims=d.randint(0, 1))


@recipe
def softmax(d: Draw) -> None:
    shape = d.shape()
    d.node(d.choice(["Softmax", "LogSoftmax"]), d.tensor(shape, d.choice(FLOATS)), axis=d.axes(len(shape), 1)[0])


@recipe
def normalize(d: Draw) -> None:
    op, shape, dtype = d.choice(["LayerNormalization", "RMSNormalization"]), d.integers(3, 2, 9), d.choice(FLOATS)
    d.opset, axis = 23, d.randint(-3, 2)
    factors = [d.filled(shape[d.choice([axis, -1, 0]) :], dtype) for _ in range(d.randint(1, 2))]
    d.node(op, d.tensor(shape, dtype), *factors, axis=axis, results=d.choice([1, 1, 3]))


@recipe
def normalize_channels(d: Draw) -> None:
    op, dtype = d.choice(["BatchNormalization", "InstanceNormalization", "LRN"]), d.choice(FLOATS)
    shape = [2, d.choice([1, 5, 300]), *d.integers(2, 2, 4)]
    x, vectors = d.tensor(shape, dtype), [d.operand(abs(d.array(shape[1:2], dtype)) + 0.5, dtype) for _ in range(4)]
    if op == "LRN":
        d.node(op, x, size=d.choice([1, 3, 7]), alpha=0.3, beta=d.choice([0.5, 0.75]))
    else:
        d.node(op, x, *vectors[: 4 if op == "BatchNormalization" else 2])


@recipe
def arg_extreme(d: Draw) -> None:
    shape, last = d.shape(), d.randint(0, 1) if d.opset >= 12 else None
    x, axis = d.tensor(shape, d.choice(NUMBERS)), d.axes(len(shape), 1)[0]
    d.node(d.choice(["ArgMax", "ArgMin"]), x, axis=axis, keepdims=d.randint(0, 1), select_last_index=last)


@recipe
def top_k(d: Draw) -> None:
    shape = d.shape()
    x, axis = d.tensor(shape, d.choice(NUMBERS)), d.axes(len(shape), 1)[0]
    count, largest = d.randint(0, shape[axis]), d.randint(0, 1) if d.opset >= 11 else None
    if d.opset < 10:
        d.node("TopK", x, results=2, axis=axis, k=count)
    else:
        d.node("TopK", x, d.operand([count]), results=2, axis=axis, largest=largest)


@recipe
def cum_sum(d: Draw) -> None:
    shape, flags = d.shape(), d.integers(2, 0, 1)
    x, axis = d.tensor(shape, d.choice(["float32", "float64", "int32", "int64"])), d.axes(len(shape), 1)[0]
    d.node("CumSum", x, d.operand(axis, d.choice(["int32", "int64"])), exclusive=flags[0], reverse=flags[1])


@recipe
def reshape(d: Draw) -> None:
    shape, kept = d.integers(4, 1, 5), d.randint(0, 3)
    entries = [d.choice([0, length]) for length in shape[:kept]] + [d.choice([-1, math.prod(shape[kept:])])]
    d.node("Reshape", d.tensor(shape, d.choice(ANY)), d.operand(entries))


@recipe
def squeeze(d: Draw) -> None:
    op, shape, axes = d.choice(["Squeeze", "Unsqueeze"]), d.integers(5, 1, 4), d.axes(5, d.randint(1, 3))
    for axis in axes:
        shape[axis] = 1
    d.listing(op, d.tensor(shape[: 5 if op == "Squeeze" else 5 - len(axes)], d.choice(ANY)), 13, "axes", axes)


@recipe
def cut(d: Draw) -> None:
    shape = d.shape()
    x, axes = d.tensor(shape, d.choice(ANY)), d.axes(len(shape), d.randint(1, len(shape)))
    starts, ends = ([d.choice([-(2**62), 2**62, *range(-6, 7)]) for _ in axes] for _ in range(2))
    if d.opset < 10:
        d.node("Slice", x, starts=starts, ends=ends, axes=axes)
    else:
        d.node("Slice", x, *map(d.operand, [starts, ends, axes, [d.choice([-3, -1, 1, 2]) for _ in axes]]))


@recipe
def split(d: Draw) -> None:
    lengths = d.integers(d.randint(1, 3), 0, 4)
    x = d.tensor([2, sum(lengths), 3], d.choice(ANY))
    d.listing("Split", x, 13, "split", lengths, results=len(lengths), axis=1)


@recipe
def repeat(d: Draw) -> None:
    op, shape = d.choice(["Tile", "Expand"]), d.integers(d.randint(1, 4), 1, 3)
    counts = [d.randint(0, 3) if op == "Tile" or length == 1 else d.choice([1, length]) for length in shape]
    d.node(op, d.tensor(shape, d.choice(ANY)), d.operand(counts))


@recipe
def pad(d: Draw) -> None:
    shape, dtype = d.integers(d.randint(1, 4), 5, 8), d.choice(NUMBERS)
    x, mode = d.tensor(shape, dtype), d.choice(["constant", "edge", "reflect", "wrap"][: 3 + (d.opset >= 19)])
    axes = d.axes(len(shape), d.randint(1, len(shape))) if d.opset >= 18 else []
    pads = d.integers(2 * len(axes or shape), -1, 2)
    if d.opset < 11:
        d.node("Pad", x, pads=pads, mode=mode, value=1.5)
    else:
        d.node("Pad", x, d.operand(pads), d.filled([], dtype), *([d.operand(axes)] if axes else []), mode=mode)


@recipe
def gather(d: Draw) -> None:
    shape, index = d.integers(d.randint(1, 4), 1, 5), d.choice(["int32", "int64"])
    op = d.choice(["Gather", "GatherElements"])
    # ONNX Runtime's Gather copies only the first string of each slice.
    x, axis = d.tensor(shape, d.choice(NUMBERS if op == "Gather" else ANY)), d.axes(len(shape), 1)[0]
    indices = d.numbers.integers(-shape[axis], shape[axis], [d.randint(1, length) for length in shape])
    d.node(op, x, d.operand(indices, index), axis=axis)


@recipe
def scatter(d: Draw) -> None:
    d.opset, dtype, reduction = 18, d.choice(ANY), d.choice(["none", "add", "mul", "min", "max"])
    rows = d.operand([[row] for row in d.axes(5, 3)])
    d.node("ScatterND", d.tensor([5, 4], dtype), rows, d.tensor([3, 4], dtype), reduction=reduction)


@recipe
def trilu(d: Draw) -> None:
    d.opset = max(d.opset, 14)
    d.node("Trilu", d.tensor(d.shape(2), d.choice(ANY)), d.operand(d.randint(-4, 4)), upper=d.randint(0, 1))


@recipe
def count(d: Draw) -> None:
    dtype = d.choice(["float32", "float64", "int32", "int64"])
    numbers = [d.randint(-40, 40) / 4, d.randint(-40, 40) / 4, d.choice([-3, -1.5, 1, 2.25])]
    d.node("Range", *(d.operand(number, dtype) for number in numbers))


def window(d: Draw, sizes: list[int], *, dilates: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {"kernel_shape": sizes, "strides": d.integers(len(sizes), 1, 3)}
    if d.coin():
        # ONNX Runtime's automatic padding allows for neither dilation nor strides that pass the window.
        strides = [min(pair) for pair in zip(sizes, attributes["strides"], strict=True)]
        return attributes | {"strides": strides, "auto_pad": d.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    dilations = d.integers(len(sizes), 1, 2) if dilates else None
    return attributes | {"pads": [d.randrange(size) for size in sizes * 2], "dilations": dilations}


@recipe
def conv(d: Draw) -> None:
    sizes, groups, (inputs, outputs) = d.integers(d.randint(1, 3), 1, 4), d.randint(1, 3), d.integers(2, 1, 18)
    x = d.tensor([2, groups * inputs, *d.integers(len(sizes), 7, 10)], "float32")
    filters = d.filled([groups * outputs, inputs, *sizes], "float32")
    d.node("Conv", x, filters, d.filled([groups * outputs], "float32"), group=groups, **window(d, sizes, dilates=True))


@recipe
def conv_transpose(d: Draw) -> None:
    sizes, groups, (inputs, outputs) = d.integers(d.randint(1, 3), 1, 4), d.randint(1, 3), d.integers(2, 1, 5)
    x, attributes = (
        d.tensor([2, groups * inputs, *d.integers(len(sizes), 3, 6)], "float32"),
        window(d, sizes, dilates=True),
    )
    if "pads" in attributes:
        attributes["output_padding"] = [d.randrange(stride) for stride in attributes["strides"]]
    filters, bias = d.filled([groups * inputs, outputs, *sizes], "float32"), d.filled([groups * outputs], "float32")
    d.node("ConvTranspose", x, filters, d.choice([bias, ""]), group=groups, **attributes)


@recipe
def pool(d: Draw) -> None:
    op, sizes = d.choice(["MaxPool", "AveragePool"]), d.integers(d.randint(1, 3), 1, 4)
    attributes = window(d, sizes, dilates=d.opset >= (10 if op == "MaxPool" else 19))
    if d.opset >= 10 and "pads" in attributes:
        attributes["ceil_mode"] = d.randint(0, 1)
    x = d.tensor([2, 3, *d.integers(len(sizes), 7, 10)], d.choice(["float32", "float32", "int8", "uint8"]))
    d.node(op, x, count_include_pad=d.randint(0, 1) if op == "AveragePool" else None, **attributes)


@recipe
def resize(d: Draw) -> None:
    shape, mode = [2, 3, *d.integers(2, 2, 12)], d.choice(["nearest", "linear", "cubic"])
    x, scales = d.tensor(shape, "float32"), [1, 1, *(d.choice([0.5, 0.7, 1, 1.5, 2, 3]) for _ in range(2))]
    if d.opset < 11:
        d.node("Upsample" if d.opset < 10 else "Resize", x, d.operand(scales, "float32"), mode=mode)
        return
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    attributes: dict[str, Any] = {
        "coordinate_transformation_mode": d.choice(transforms[: 4 + (d.opset >= 19)]),
        "nearest_mode": d.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "exclude_outside": int(mode == "cubic" and d.coin()),
    }
    empty, sizes = d.operand([], "float32"), [2, 3, *d.integers(2, 1, 20)]
    operands = [d.operand(scales, "float32")] if d.coin() else [empty, d.operand(sizes)]
    d.node("Resize", x, empty, *operands, mode=mode, **attributes)


@recipe
def gemm(d: Draw) -> None:
    (m, k, n), (flips_a, flips_b), dtype = d.integers(3, 1, 40), d.integers(2, 0, 1), d.choice(FLOATS)
    a, b = d.tensor([k, m] if flips_a else [m, k], dtype), d.filled([n, k] if flips_b else [k, n], dtype)
    c = d.filled(d.choice([[], [n], [m, 1], [m, n]]), dtype)
    d.node("Gemm", a, b, c, transA=flips_a, transB=flips_b, alpha=d.choice([1.0, 0.5]), beta=d.choice([0.0, 1.0, 2.0]))


@recipe
def integer_matmul(d: Draw) -> None:
    m, k, n = d.choice([1, 5, 150]), d.choice([1, 7, 64, 385, 800]), d.choice([1, 16, 35, 300])
    # Both of one type: on x86, ONNX Runtime's product of u8 and i8 saturates.
    dtype, batch = d.choice(["int8", "uint8"]), d.choice([[], [2]])
    a, b = d.tensor([*batch, m, k], dtype), d.filled([*d.choice([[], batch]), k, n], dtype)
    d.node("MatMulInteger", a, b, d.filled([], dtype), d.filled(d.choice([[], [n]]), dtype))


@recipe
def quantize(d: Draw) -> None:
    op, dtype = d.choice(["QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"]), d.choice(["int8", "uint8"])
    shape = d.integers(3, 2, 12)
    x = d.tensor(shape, dtype if op == "DequantizeLinear" else "float32")
    if op == "DynamicQuantizeLinear":
        d.node(op, x, results=3)
        return
    block = d.randint(2, 4) if d.opset >= 21 and d.coin() else None
    each = [shape[0], math.ceil(shape[1] / block), shape[2]] if block else shape[1 : 1 + (d.opset >= 13)]
    d.node(op, x, d.operand(abs(d.array(each, "float32")) / 50, "float32"), d.filled(each, dtype), block_size=block)


@recipe
def function(d: Draw) -> None:
    names = "Acos Acosh Asin Asinh Atan Atanh Celu Cosh Mish Selu Shrink Sinh Softplus Softsign Tan ThresholdedRelu"
    d.node(d.choice(names.split()), d.tensor(d.shape(), d.choice(FLOATS)))


@recipe
def bits(d: Draw) -> None:
    op, dtype = d.choice(["BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "BitShift"]), d.choice(NUMBERS[4:])
    d.opset = 18
    if op == "BitShift":
        counts = d.operand(d.integers(3, 0, 7), "uint8")
        d.node(op, d.tensor([5, 3], "uint8"), counts, direction=d.choice(["LEFT", "RIGHT"]))
    else:
        d.node(op, *[d.tensor([5, 3], dtype) for _ in range(1 if op == "BitwiseNot" else 2)])


@recipe
def along_axis(d: Draw) -> None:
    op, shape = d.choice(["Hardmax", "LpNormalization", "ReduceLogSumExp"]), d.integers(3, 1, 6)
    x, axis = d.tensor(shape, d.choice(FLOATS)), d.axes(3, 1)[0]
    if op == "ReduceLogSumExp":
        d.listing(op, x, 18, "axes", d.axes(3, d.randint(0, 3)), keepdims=d.randint(0, 1))
    else:
        d.node(op, x, axis=axis, p=d.randint(1, 2) if op == "LpNormalization" else None)


@recipe
def scatter_elements(d: Draw) -> None:
    shape, axis, dtype = d.integers(d.randint(1, 3), 1, 5), d.choice([0, -1]), d.choice(NUMBERS)
    corner = [d.randint(1, length) for length in shape]
    indices = d.operand(d.numbers.integers(-shape[axis], shape[axis], corner), d.choice(["int32", "int64"]))
    reduction = d.choice(["none", "add", "min", "max"]) if d.opset >= 18 else None
    d.node("ScatterElements", d.tensor(shape, dtype), indices, d.tensor(corner, dtype), axis=axis, reduction=reduction)


@recipe
def fourier(d: Draw) -> None:
    d.opset, parts, length = d.choice([17, 21]), d.randint(1, 2), d.choice([2, 5, 8, 20])
    one_sided = d.randint(0, 1) if parts == 1 else 0
    if d.coin():
        window = d.filled([length], "float32") if parts == 1 and d.coin() else ""
        operands = [d.tensor([2, 47, parts], "float32"), d.operand(d.randint(1, 9)), window, d.operand(length)]
        d.node("STFT", *operands, onesided=one_sided)
        return
    operands = [d.tensor([2, *d.integers(2, 2, 9), parts], "float32"), d.operand(length) if d.coin() else ""]
    inverse, axis = 0 if one_sided else d.randint(0, 1), d.randint(1, 2)
    if d.opset >= 20:
        d.node("DFT", *operands, d.operand(axis), inverse=inverse, onesided=one_sided)
    else:
        d.node("DFT", *operands, axis=axis, inverse=inverse, onesided=one_sided)


def recurrent(d: Draw, op: str, gates: int, activations: int, **attributes: Any) -> None:
    direction = d.choice(["forward", "reverse", "bidirectional"])
    ways, steps = 2 if direction == "bidirectional" else 1, d.choice([1, 1, 2, 5, 19])
    batch, features, size = d.randint(1, 3), d.randint(1, 9), d.choice([1, 4, 19])
    weights = [d.array([ways, gates * size, width], "float32") / width for width in (features, size)]
    optional = [
        d.filled([ways, 2 * gates * size], "float32") if d.coin() else "",
        d.operand(d.integers(batch, 0, steps), "int32") if d.coin() else "",
        d.tensor([ways, batch, size], "float32") if d.coin() else "",
    ]
    if op == "LSTM":
        optional.append(d.tensor([ways, batch, size], "float32") if d.coin() else "")
        optional.append(d.filled([ways, 3 * size], "float32") if d.coin() else "")
    if d.coin():
        names = ["Sigmoid", "Tanh", "Softsign", "HardSigmoid", "ScaledTanh"]
        attributes["activations"] = [d.choice(names) for _ in range(ways * activations)]
        attributes["activation_alpha"] = [d.choice([0.25, 0.5]) for _ in range(ways * activations)]
        attributes["activation_beta"] = [d.choice([0.5, 0.75]) for _ in range(ways * activations)]
    operands = [d.tensor([steps, batch, features], "float32"), *[d.operand(w, "float32") for w in weights], *optional]
    results, clip = 3 if op == "LSTM" else 2, d.choice([None, 0.7])
    d.node(op, *operands, results=results, hidden_size=size, direction=direction, clip=clip, **attributes)


@recipe
def lstm(d: Draw) -> None:
    recurrent(d, "LSTM", 4, 3, input_forget=d.choice([0, 0, 1]))


@recipe
def gru(d: Draw) -> None:
    recurrent(d, "GRU", 3, 2, linear_before_reset=d.randint(0, 1))


@recipe
def rnn(d: Draw) -> None:
    recurrent(d, "RNN", 1, 1)


@recipe
def einsum(d: Draw) -> None:
    lengths = {letter: d.randint(1, 5) for letter in "abcdE"}
    terms = ["".join(d.choices(list(lengths), k=d.randint(1, 3))) for _ in range(d.randint(1, 3))]
    letters = sorted(set("".join(terms)))
    dots, dtype = d.choice(["", "..."]), d.choice(["float32", "float32", "float64", "int32"])
    result = d.choice(["", "->" + dots + "".join(d.sample(letters, d.randint(0, len(letters))))])
    operands = [d.tensor([d.choice([1, 2])] * bool(dots) + [lengths[it] for it in term], dtype) for term in terms]
    d.opset = 13
    d.node("Einsum", *operands, equation=",".join(dots + term for term in terms) + result)


@recipe
def grid_sample(d: Draw) -> None:
    d.opset, axes = 21, d.randint(2, 3)
    image = d.tensor([2, d.randint(1, 3), *d.integers(axes, 2, 6)], "float32")
    grid = d.tensor([2, *d.integers(axes, 1, 5), axes], "float32")
    mode, padding = d.choice(["linear", "nearest", "cubic"]), d.choice(["zeros", "border", "reflection"])
    d.node("GridSample", image, grid, mode=mode, padding_mode=padding, align_corners=d.randint(0, 1))
