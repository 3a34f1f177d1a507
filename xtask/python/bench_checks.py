"""The benchmark's cases that give a sentence, and not a row of its table."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

from runtimes import ROUNDS, OnnxRuntime, Tensors, cosine, relative_error, require, run_tenure
from workloads import GPT2_CACHE, sentences

TRIPS = 100_000
BOUNDS = ["--max", "batch_size=8", "--max", "sequence_length=256"]
COUNTING_LOOP = """
<ir_version: 10, opset_import: ["" : 21]>
count (int64 n, float x) => (float y) {
  y = Loop(n, "", x) <body = step (int64 i, bool go, float sum) => (bool again, float next) {
    again = Identity(go)
    next = Add(sum, x)
  }>
}
"""


def counting_inputs() -> Tensors:
    return {"n": np.array(TRIPS), "x": np.array(1, np.float32)}


@contextmanager
def counting_loop() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "count.onnx")
        onnx.save(onnx.parser.parse_model(COUNTING_LOOP), model)
        yield model


def bounded(args: argparse.Namespace) -> str:
    model, threads = args.models / "minilm.onnx", ["--threads", str(args.threads)]
    bounds = [*BOUNDS, *threads]
    peer, shapes = OnnxRuntime(model, args.threads), [(1, 1), (1, 16), (2, 7), (3, 65), (8, 33), (1, 256), (8, 256)]
    runs = [run_tenure(args.tenure, model, sentences(*shape), bounds) for shape in shapes]
    error = max(
        relative_error(run.outputs, peer.run(sentences(*shape))) for run, shape in zip(runs, shapes, strict=True)
    )
    require(error <= 1e-4, f"a bounded plan is {error:.1e} from ONNX Runtime")
    del peer
    growth = (
        runs[0].report["arena_bytes"] / run_tenure(args.tenure, model, sentences(8, 256), threads).report["arena_bytes"]
    )
    line = f"MiniLM up to 8x256: within {error:.0e} at {len(shapes)} shapes, in {growth:.3f} times the arena of 8x256"
    if args.check:
        return line

    def median_ms(options: list[str]) -> float:
        return float(run_tenure(args.tenure, model, sentences(1, 16), options, 41).report["median_ms"])

    ratio = statistics.median(median_ms(bounds) / median_ms(threads) for _ in range(ROUNDS))
    return f"{line}; 1x16 takes {ratio:.2f} times as long as under its own plan"


def int8_accuracy(args: argparse.Namespace) -> str:
    """Each activation is quantised over its own range, so the last bit of one can change many bytes of the next."""
    model = args.models / "minilm_q8.onnx"
    peer = OnnxRuntime(model, args.threads)
    similarities = []
    for length in range(14, 129, 6):
        inputs = sentences(1, length)
        run = run_tenure(args.tenure, model, inputs, ["--threads", str(args.threads)])
        similarities.append(cosine(run.outputs, peer.run(inputs)))
    mean = statistics.mean(similarities)
    least = min(similarities)
    require(mean >= 0.99 and least >= 0.98, f"the int8 MiniLM's cosine similarity is {mean:.4f}, at least {least:.4f}")
    return f"MiniLM in int8: cosine similarity {mean:.4f} over {len(similarities)} inputs, and at least {least:.4f}"


def generate(args: argparse.Namespace) -> str:
    model, prompt, count = args.models / "distilgpt2.onnx", [464, 3139, 286, 4881, 318], 100
    done = subprocess.run([args.generate, model, *map(str, prompt)], stdout=subprocess.PIPE, text=True, check=True)
    peer, tokens = OnnxRuntime(model, args.threads), list(prompt)
    cache: Tensors = {f"past.{slot}": np.zeros((1, 12, 0, 64), np.float32) for slot in GPT2_CACHE}
    for position in range(len(prompt) + count - 1):
        step = {"input_ids": np.array([[tokens[position]]]), "attention_mask": np.ones((1, position + 1), np.int64)}
        outputs = peer.run({**step, **cache})
        cache = {f"past.{slot}": outputs[f"present.{slot}"] for slot in GPT2_CACHE}
        if position + 1 == len(tokens):
            tokens.append(int(outputs["logits"].argmax()))
    require(list(map(int, done.stdout.split())) == tokens[len(prompt) :], "the tokens differ from ONNX Runtime's")
    return f"distilgpt2: the example generates the same {count} tokens as ONNX Runtime"


def loop(args: argparse.Namespace) -> str:
    inputs = counting_inputs()
    with counting_loop() as model:
        peer = OnnxRuntime(model, 1)
        rounds = [(run_tenure(args.tenure, model, inputs, [], 3), peer.median_ms(inputs, 1)) for _ in range(ROUNDS)]
    require(relative_error(rounds[0][0].outputs, peer.run(inputs)) == 0, "the loop's result differs")
    own_ms, peer_ms = (
        statistics.median(run.report["median_ms"] for run, _ in rounds),
        statistics.median(ms for _, ms in rounds),
    )
    return f"A scalar loop: {1e6 * own_ms / TRIPS:.0f} ns an iteration, {own_ms / peer_ms:.2f} times ONNX Runtime's"


CHECKS = {"bounded": bounded, "int8-accuracy": int8_accuracy, "generate": generate, "loop": loop}
