"""Models that try each TensorFlow Lite operator, with seeded shapes and options.

An output whose name starts with `near` may be one step from TensorFlow Lite Micro's. Other bytes must equal them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite_files import Steps, Writer

SAME = 0
VALID = 1


class Sampler(Writer):
    """Each operator gets inputs of its own, and its results are outputs."""

    def __init__(self, dtype: str, seed: int) -> None:
        super().__init__()
        self.dtype = dtype
        self.is_bytes = dtype == "int8"
        self.random = np.random.default_rng(seed)
        # For the operators in which the reference mistakes any other zero point.
        self.centred = Steps([0.04]) if self.is_bytes else None

    def pick(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def steps(self, scale: float = 0.04) -> Steps | None:
        return Steps([scale * self.random.uniform(0.5, 2)], self.pick(-60, 60)) if self.is_bytes else None

    def input(self, shape: Sequence[int], steps: Steps | None) -> int:
        self.graph.inputs.append(self.tensor("x", shape, self.dtype, steps))
        return int(self.graph.inputs[-1])

    def output(self, name: str, shape: Sequence[int], steps: Steps | None, dtype: str = "") -> int:
        self.graph.outputs.append(self.tensor(name, shape, dtype or self.dtype, steps))
        return int(self.graph.outputs[-1])

    def moved(
        self, op: str, shape: list[int], result: list[int], more: list[Any], options: str = "", **fields: Any
    ) -> None:
        """An operator whose result has the steps of its operand, and whose other operands are lists of integers."""
        steps = self.steps()
        inputs = [self.input(shape, steps), *map(self.integers, more)]
        self.operator(op, inputs, [self.output(op, result, steps)], options, **fields)

    def parameters(self, shape: list[int], axis: int, steps: Steps | None, per_channel: bool = True) -> list[int]:
        """Weights whose outputs lie along `axis`, and their bias."""
        count = shape[axis]
        if steps is None:
            return [self.weight(self.random.standard_normal(size, np.float32)) for size in (shape, count)]
        scales = self.random.uniform(0.002, 0.008, count if per_channel else 1).astype(np.float32)
        weights = self.weight(self.random.integers(-127, 128, shape, np.int8), Steps(scales.tolist(), 0, axis))
        bias = self.random.integers(-4000, 4000, count, np.int32)
        return [weights, self.weight(bias, Steps((scales * steps.scales[0]).tolist()))]

    def slide(self, lengths: list[int], extents: list[int]) -> tuple[list[int], dict[str, int]]:
        """The lengths that windows leave, and their options."""
        padding = self.pick(SAME, VALID)
        strides = [self.pick(1, 2), self.pick(1, 3)]
        spans = [n - (extent - 1) * padding for n, extent in zip(lengths, extents, strict=True)]
        places = [-(-span // stride) for span, stride in zip(spans, strides, strict=True)]
        fields = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
        return places, {**fields, "fusedActivationFunction": self.pick(0, 3)}


def convolutions(s: Sampler) -> None:
    for op in ("CONV_2D", "DEPTHWISE_CONV_2D") * 3:
        batch, channels = s.pick(1, 2), s.pick(1, 6)
        lengths = [s.pick(5, 9), s.pick(5, 7)]
        sizes = [s.pick(1, 3), s.pick(1, 3)]
        dilation = s.pick(1, 2)
        steps = s.steps()
        x = s.input([batch, *lengths, channels], steps)
        if s.pick(0, 1):
            lengths = [lengths[0] + 1, lengths[1] + 3]
            padded = s.tensor("padded", [batch, *lengths, channels], s.dtype, steps)
            s.operator("PAD", [x, s.integers([[0, 0], [0, 1], [2, 1], [0, 0]])], [padded])
            x = padded
        places, fields = s.slide(lengths, [(sizes[0] - 1) * dilation + 1, sizes[1]])
        if op == "CONV_2D":
            outputs = s.pick(1, 18)
            options, parameters = "Conv2D", s.parameters([outputs, *sizes, channels], 0, steps)
        else:
            fields["depthMultiplier"] = s.pick(1, 3)
            outputs = channels * fields["depthMultiplier"]
            options, parameters = "DepthwiseConv2D", s.parameters([1, *sizes, outputs], 3, steps)
        y = s.output(op, [batch, *places, outputs], s.steps())
        s.operator(op, [x, *parameters], [y], options, dilationHFactor=dilation, **fields)

    lengths = [s.pick(5, 8), s.pick(5, 8)]
    places, fields = s.slide(lengths, [3, 2])
    steps = s.steps()
    weights, bias = s.parameters([3, 3, 2, 4], 0, steps)
    inputs = [s.integers([1, *lengths, 3]), weights, s.input([1, *places, 4], steps), bias]
    s.operator(
        "TRANSPOSE_CONV", inputs, [s.output("TRANSPOSE_CONV", [1, *lengths, 3], s.steps())], "TransposeConv", **fields
    )


def products(s: Sampler) -> None:
    for per_channel in (False, True):
        steps = s.steps()
        depth, outputs = s.pick(1, 40), s.pick(2, 20)
        inputs = [s.input([2, 3, depth], steps), *s.parameters([outputs, depth], 0, steps, per_channel)]
        y = s.output("FULLY_CONNECTED", [6, outputs], s.steps())
        s.operator("FULLY_CONNECTED", inputs, [y], "FullyConnected", fusedActivationFunction=s.pick(0, 3))
    factors = [s.input([2, 3, 5], s.steps()), s.input([2, 4, 5], s.steps())]
    s.operator("BATCH_MATMUL", factors, [s.output("BATCH_MATMUL", [2, 3, 4], s.steps(0.4))], "BatchMatMul", adjY=True)


def images(s: Sampler) -> None:
    for op in ("AVERAGE_POOL_2D", "MAX_POOL_2D") * 2:
        places, fields = s.slide([7, 6], [3, 2])
        s.moved(op, [1, 7, 6, 3], [1, *places, 3], [], "Pool2D", filterHeight=3, filterWidth=2, **fields)
    height = s.pick(1, 6)
    whole = {"filterHeight": height, "filterWidth": 2, "padding": VALID, "strideH": 1, "strideW": 1}
    s.moved("AVERAGE_POOL_2D", [2, height, 2, 20], [2, 1, 1, 20], [], "Pool2D", **whole)
    s.moved("PAD", [2, 3, 2], [3, 6, 3], [[[1, 0], [1, 2], [0, 1]]])
    s.moved("MIRROR_PAD", [3, 4], [6, 5], [[[2, 1], [0, 1]]], "MirrorPad")
    s.moved("MIRROR_PAD", [3, 4], [8, 6], [[[2, 3], [0, 2]]], "MirrorPad", mode=1)
    s.moved("SPACE_TO_DEPTH", [1, 4, 6, 2], [1, 2, 3, 8], [], "SpaceToDepth", blockSize=2)
    s.moved("DEPTH_TO_SPACE", [1, 2, 3, 8], [1, 4, 6, 2], [], "DepthToSpace", blockSize=2)
    inputs = [s.input([1, 5, 4, 2], s.centred), s.integers([2, 3]), s.integers([[1, 0], [0, 2]])]
    s.operator("SPACE_TO_BATCH_ND", inputs, [s.output("SPACE_TO_BATCH_ND", [6, 3, 2, 2], s.centred)])
    s.moved("SPACE_TO_BATCH_ND", [2, 6, 2], [6, 2, 2], [[3], [[0, 0]]])
    s.moved("BATCH_TO_SPACE_ND", [6, 3, 2, 2], [1, 5, 4, 2], [[2, 3], [[1, 0], [0, 2]]])
    s.moved("BATCH_TO_SPACE_ND", [6, 2, 2], [2, 5, 2], [[3], [[1, 0]]])
    for aligns in (False, True):
        size = [s.pick(2, 9), s.pick(2, 9)]
        s.moved(
            "RESIZE_NEAREST_NEIGHBOR", [1, 4, 5, 2], [1, *size, 2], [size], "ResizeNearestNeighbor", alignCorners=aligns
        )
    for choice in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        size = [s.pick(2, 9), s.pick(2, 9)]
        s.moved("RESIZE_BILINEAR", [1, 3, 4, 2], [1, *size, 2], [size], "ResizeBilinear", **choice)


def elementwise(s: Sampler) -> None:
    for op in ("ADD", "SUB", "MUL"):
        for shape in ([1, 3, 4, 5], [1, 1, 1, 5]):
            operands = [s.input([1, 3, 4, 5], s.steps()), s.input(shape, s.steps())]
            y = s.output(op, [1, 3, 4, 5], s.steps(0.08))
            s.operator(op, operands, [y], op.title(), fusedActivationFunction=s.pick(0, 3))
    steps = s.steps()
    for op in ("MAXIMUM", "MINIMUM", "RELU6"):
        operands = [s.input([30], steps) for _ in range(1 if op == "RELU6" else 2)]
        s.operator(op, operands, [s.output(op, [30], steps)])
    for op in ("SQUARED_DIFFERENCE", "PRELU"):
        s.operator(op, [s.input([30], s.steps()), s.input([30], s.steps(0.01))], [s.output("near", [30], s.steps(0.1))])
    for op in ("RELU", "HARD_SWISH"):
        s.operator(op, [s.input([200], s.steps())], [s.output(op, [200], s.steps())])
    y = s.output("LEAKY_RELU", [200], s.steps())
    s.operator("LEAKY_RELU", [s.input([200], s.steps())], [y], "LeakyRelu", alpha=0.2)

    unit = Steps([1 / 256], -128) if s.is_bytes else None
    signed_unit = Steps([1 / 128]) if s.is_bytes else None
    s.operator("LOGISTIC", [s.input([99], s.steps())], [s.output("near", [99], unit)])
    s.operator("TANH", [s.input([99], s.steps())], [s.output("near", [99], signed_unit)])
    s.operator("SOFTMAX", [s.input([9, 7], s.steps())], [s.output("near", [9, 7], unit)], "Softmax", beta=0.7)
    s.operator("L2_NORMALIZATION", [s.input([3, 9], s.steps())], [s.output("near", [3, 9], signed_unit)], "L2Norm")
    s.operator("ADD_N", [s.input([20], s.centred) for _ in range(3)], [s.output("near", [20], s.steps(0.1))])
    if s.is_bytes:
        s.operator("DEQUANTIZE", [s.input([40], s.steps())], [s.output("DEQUANTIZE", [40], None, "float32")])
        s.operator("QUANTIZE", [s.input([40], s.steps())], [s.output("QUANTIZE", [40], Steps([0.03], 99), "uint8")])
    else:
        s.operator("QUANTIZE", [s.input([40], None)], [s.output("QUANTIZE", [40], Steps([0.02], -7), "int8")])
        for op in ("ABS", "NEG", "EXP", "SIN", "COS", "SQUARE", "FLOOR", "CEIL", "ROUND", "ELU", "LOG_SOFTMAX"):
            s.moved(op, [2, 5], [2, 5], [])
        for op in ("FLOOR_DIV", "FLOOR_MOD"):
            s.operator(op, [s.input([30], None), s.input([30], None)], [s.output(op, [30], None)])


def logic(s: Sampler) -> None:
    steps = s.steps()
    numbers = [s.input([30], steps), s.input([30], steps)]
    truths = []
    for op in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
        truths.append(s.output(op, [30], None, "bool"))
        s.operator(op, numbers, [truths[-1]])
    for op in ("LOGICAL_AND", "LOGICAL_OR"):
        s.operator(op, truths[1:3], [s.output(op, [30], None, "bool")])
    s.operator("LOGICAL_NOT", [truths[2]], [s.output("LOGICAL_NOT", [30], None, "bool")])
    s.operator("SELECT_V2", [truths[2], *numbers], [s.output("SELECT_V2", [30], steps)])


def reductions(s: Sampler) -> None:
    shape = [2, s.pick(1, 7), s.pick(2, 7), 9]
    for axes, result in (([1, 2], [2, 1, 1, 9]), ([-1], [*shape[:3], 1])):
        inputs = [s.input(shape, s.steps()), s.integers(axes)]
        s.operator("MEAN", inputs, [s.output("MEAN", result, s.steps(0.02))], "Reducer", keepDims=True)
    s.moved("REDUCE_MAX", [3, 4, 5], [3, 5], [[1]], "Reducer")
    inputs = [s.input([3, 4], s.steps()), s.integers([0])]
    s.operator("SUM", inputs, [s.output("SUM", [4], s.steps(0.1))], "Reducer")
    inputs = [s.input([3, 4], s.centred), s.integers(s.pick(0, 1))]
    choice = {"exclusive": s.pick(0, 1), "reverse": s.pick(0, 1)}
    s.operator("CUMSUM", inputs, [s.output("near", [3, 4], s.steps(0.1))], "Cumsum", **choice)
    for op in ("ARG_MAX", "ARG_MIN"):
        s.operator(op, [s.input([3, 4, 5], s.steps()), s.integers(1)], [s.output(op, [3, 5], None, "int32")])


def views(s: Sampler) -> None:
    s.moved("RESHAPE", [2, 6], [3, 4], [[-1, 4]])
    s.moved("TRANSPOSE", [2, 3, 4], [4, 2, 3], [[2, 0, 1]])
    s.moved("REVERSE_V2", [2, 3, 4], [2, 3, 4], [[1]])
    s.moved("SLICE", [4, 5], [2, 3], [[1, 2], [2, -1]])
    s.moved("GATHER", [3, 5], [3, 2], [[4, 1]], "Gather", axis=1)
    s.moved("GATHER_ND", [3, 5, 2], [2, 2], [[[2, 4], [0, 1]]])
    s.operator("ZEROS_LIKE", [s.input([2, 3], s.centred)], [s.output("ZEROS_LIKE", [2, 3], s.centred)])
    cuts = [[-1, 0, 5], [0, -2, 0], [1, 2, -2]]
    s.moved("STRIDED_SLICE", [3, 7, 6], [3, 3], cuts, "StridedSlice", shrinkAxisMask=1, beginMask=2, endMask=4)

    steps = s.steps()
    parts = [s.input([2, length, 3], steps) for length in (1, 4)]
    s.operator("CONCATENATION", parts, [s.output("CONCATENATION", [2, 5, 3], steps)], "Concatenation", axis=-2)
    s.operator("PACK", [parts[1]] * 2, [s.output("PACK", [2, 2, 4, 3], steps)], "Pack", valuesCount=2, axis=1)
    halves = [s.output("SPLIT", [2, 2, 3], steps) for _ in range(2)]
    s.operator("SPLIT", [s.integers(1), parts[1]], halves, "Split", numSplits=2)
    pieces = [s.output("SPLIT_V", [2, 4, length], steps) for length in (1, 2)]
    s.operator("SPLIT_V", [parts[1], s.integers([1, 2]), s.integers(2)], pieces, "SplitV", numSplits=2)
    s.operator("UNPACK", [parts[1]], [s.output("UNPACK", [2, 4], steps) for _ in range(3)], "Unpack", num=3, axis=2)


def variable(s: Sampler) -> None:
    """A ring of the last rows, which starts at values that are not zero."""
    steps = s.steps()
    s.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    handle = s.tensor("handle", [], "resource")
    old, joined, new = (s.tensor("ring", [rows, 2], s.dtype, steps) for rows in (3, 4, 3))
    s.operator("VAR_HANDLE", [], [handle], "VarHandle", container="", sharedName="ring")
    s.operator("READ_VARIABLE", [handle], [old])
    s.operator("CONCATENATION", [old, s.input([1, 2], steps)], [joined], "Concatenation")
    s.operator("SLICE", [joined, s.integers([1, 0]), s.integers([3, 2])], [new])
    s.operator("ASSIGN_VARIABLE", [handle, new], [])
    s.operator("RESHAPE", [joined, s.integers([8])], [s.output("READ_VARIABLE", [8], steps)])

    s.start_subgraph()
    handle = s.tensor("handle", [], "resource")
    s.operator("VAR_HANDLE", [], [handle], "VarHandle", container="", sharedName="ring")
    s.operator("ASSIGN_VARIABLE", [handle, s.weight(np.arange(-9, -3).reshape(3, 2).astype(s.dtype), steps)], [])


def sample(dtype: str, seed: int) -> bytes:
    sampler = Sampler(dtype, seed)
    for add in (convolutions, products, images, elementwise, logic, reductions, views, variable):
        add(sampler)
    return sampler.finish()
