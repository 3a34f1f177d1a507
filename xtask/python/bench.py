"""Compares Tenure with ONNX Runtime and rten. `cargo xtask bench` runs it, and docs/benchmarks.md explains it."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from runtimes import MIB, OnnxRuntime, Tensors, TenureRun, relative_error, rten_median_ms, run_tenure

ROUNDS = 5
BUILD_ROUNDS = 10
TRIPS = 100_000
BOUNDS = ["--max", "batch_size=8", "--max", "sequence_length=256"]
CACHE = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
AS_STATE = ["--state", "past.*=present.*", "--dim", "seq=1", "--max", "past=511", "--max", "total=512"]
COUNTING_LOOP = """
<ir_version: 10, opset_import: ["" : 21]>
count (int64 n, float x) => (float y) {
  y = Loop(n, "", x) <body = step (int64 i, bool go, float sum) => (bool again, float next) {
    again = Identity(go)
    next = Add(sum, x)
  }>
}
"""


def sentences(batch: int, length: int) -> Tensors:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    mask = np.ones_like(ids)
    mask[1::2, length // 2 + 1 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def noise(*shape: int) -> Tensors:
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}


def image() -> Tensors:
    return noise(1, 3, 224, 224)


def token_after(past: int) -> Tensors:
    random = np.random.default_rng(0)
    cache = {f"past.{slot}": random.standard_normal((1, 12, past, 64), np.float32) for slot in CACHE}
    return {"input_ids": np.array([[464]]), "attention_mask": np.ones((1, past + 1), np.int64), **cache}


def counting_inputs() -> Tensors:
    return {"n": np.array(TRIPS), "x": np.array(1, np.float32)}


@contextmanager
def counting_loop() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "count.onnx")
        onnx.save(onnx.parser.parse_model(COUNTING_LOOP), model)
        yield model


@dataclass
class Case:
    model: str
    inputs: Callable[[], Tensors]
    repeat: int
    sizes: Mapping[str, int] = field(default_factory=dict)
    options: list[str] = field(default_factory=list)
    tolerance: float = 1e-4


SHORT = {"batch_size": 1, "sequence_length": 128}
MODELS = {
    "minilm-1x128": Case("minilm", lambda: sentences(1, 128), 11, SHORT),
    "minilm-8x256": Case("minilm", lambda: sentences(8, 256), 2, {"batch_size": 8, "sequence_length": 256}),
    "resnet18": Case("resnet18", image, 11),
    "resnet50": Case("resnet50", image, 5),
    "mobilenetv2": Case("mobilenetv2", image, 21),
    "efficientnet": Case("efficientnet", image, 11),
    "vit": Case("vit", image, 5),
    "unet": Case("unet", lambda: noise(1, 3, 512, 512), 2, {"height": 512, "width": 512}),
    "upscaler": Case("upscaler", lambda: noise(1, 3, 540, 960), 1, {"height": 540, "width": 960}),
    "dilated": Case("dilated", lambda: noise(1, 3, 256, 256), 3, {"height": 256, "width": 256}),
    "whisper-encoder": Case("whisper_encoder", lambda: noise(1, 80, 3000), 1),
    "distilgpt2": Case("distilgpt2", lambda: token_after(511), 11, {"seq": 1, "past": 511, "total": 512}, AS_STATE),
    "minilm-f16": Case("minilm_f16", lambda: sentences(1, 128), 11, SHORT, tolerance=1e-2),
}


def require(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(f"error: {complaint}")


def stored_weight_bytes(model: Path) -> int:
    weights = onnx.load(model, load_external_data=False).graph.initializer
    return sum(int(np.prod(w.dims)) * onnx.helper.tensor_dtype_to_np_dtype(w.data_type).itemsize for w in weights)


def compare(name: str, args: argparse.Namespace) -> str:
    """A row of the table. The runtimes take turns, and each ratio is the median over the rounds."""
    case = MODELS[name]
    model, inputs = args.models / f"{case.model}.onnx", case.inputs()
    options = [*case.options, "--threads", str(args.threads)]
    first = run_tenure(args.tenure, model, inputs, options)
    error = relative_error(first.outputs, OnnxRuntime(model, args.threads).run(inputs))
    require(error <= case.tolerance, f"{name} is {error:.1e} from ONNX Runtime")
    if args.check:
        return f"{name} is within {error:.1e} of ONNX Runtime"

    rounds = []
    for _ in range(ROUNDS):
        peer = OnnxRuntime(model, args.threads)
        peer.run(inputs)
        peer_ms, peer_load_ms = peer.median_ms(inputs, case.repeat), peer.load_ms
        del peer  # Its idle threads spin.
        own = run_tenure(args.tenure, model, inputs, options, case.repeat).report
        rounds.append((own["median_ms"], peer_ms, own["median_ms"] / peer_ms, own["load_ms"] / peer_load_ms))
    own_ms, peer_ms, ratio, load_ratio = (statistics.median(column) for column in zip(*rounds, strict=True))
    rten_ms = rten_median_ms(args.rten, model, case.sizes, args.threads, case.repeat + 1)
    report = first.report
    cells = [
        name,
        f"{report['arena_bytes'] / MIB:.2f}",
        f"{own_ms:.1f} / {peer_ms:.1f} / {'-' if rten_ms is None else f'{rten_ms:.1f}'}",
        f"{ratio:.2f}",
        f"{load_ratio:.2f}",
        f"{report['weight_bytes'] / MIB:.1f} ({report['weight_bytes'] / stored_weight_bytes(model):.3f})",
        f"{(first.peak_bytes - report['total_bytes'] - first.file_bytes) / MIB:+.1f}",
        f"{error:.0e}",
    ]
    return f"| {' | '.join(cells)} |"


def compare_tilings(name: str, args: argparse.Namespace) -> str:
    """A row for whole tensors, the default and the smallest plan, which take turns."""
    case = MODELS[name]
    model = args.models / f"{case.model}.onnx"
    inputs = case.inputs()
    options = [*case.options, "--threads", str(args.threads)]
    choices = [["--no-tiling"], [], ["--budget", "min"]]
    rounds = [
        [run_tenure(args.tenure, model, inputs, [*options, *choice], case.repeat) for choice in choices]
        for _ in range(ROUNDS)
    ]
    expected = OnnxRuntime(model, args.threads).run(inputs)
    error = max(relative_error(run.outputs, expected) for run in rounds[0])
    require(error <= case.tolerance, f"{name} is {error:.1e} from ONNX Runtime")

    def time_ratio(choice: int) -> str:
        ratios = (runs[choice].report["median_ms"] / runs[0].report["median_ms"] for runs in rounds)
        return f"{statistics.median(ratios):.2f}"

    sizes = [f"--dim={dim}={length}" for dim, length in case.sizes.items() if not case.options]
    start = time.perf_counter()
    subprocess.run([args.tenure, "plan", model, *sizes, *options, *choices[2]], stdout=subprocess.DEVNULL, check=True)
    planning = time.perf_counter() - start

    arenas = [f"{run.report['arena_bytes'] / MIB:.2f}" for run in rounds[0]]
    extra_work = f"{rounds[0][2].report['extra_work']:.0%}"
    cells = [name, *arenas, time_ratio(1), time_ratio(2), extra_work, f"{planning:.2f}", f"{error:.0e}"]
    return f"| {' | '.join(cells)} |"


def tilings(args: argparse.Namespace) -> None:
    print("| Model | Whole, MiB | Default, MiB | `min`, MiB | Default's time | `min`'s time", end="")
    print(" | `min`'s extra work | Planning `min`, s | Error |\n" + "|---" * 9 + "|")
    for name in args.cases:
        if name in MODELS:
            print(compare_tilings(name, args), flush=True)


def compare_builds(name: str, model: Path, case: Case, args: argparse.Namespace) -> str:
    """A row for this build beside another. They take turns, and swap places in every round."""
    inputs = case.inputs()
    options = [*case.options, "--threads", str(args.threads)]
    runs: dict[Path, list[TenureRun]] = {args.tenure: [], args.beside: []}
    for turn in range(BUILD_ROUNDS):
        for build in sorted(runs, reverse=turn % 2 == 1):
            runs[build].append(run_tenure(build, model, inputs, options, case.repeat))
    own = runs[args.tenure]
    other = runs[args.beside]

    def ratio(key: str) -> str:
        return f"{statistics.median(a.report[key] / b.report[key] for a, b in zip(own, other, strict=True)):.3f}"

    def both(key: str) -> str:
        return f"{own[0].report[key]} / {other[0].report[key]}"

    difference = relative_error(own[0].outputs, other[0].outputs)
    cells = [name, both("arena_bytes"), both("total_bytes"), ratio("median_ms"), ratio("load_ms"), f"{difference:.0e}"]
    return f"| {' | '.join(cells)} |"


def beside(args: argparse.Namespace) -> None:
    """Compares two builds on every chosen case that the command runs."""
    cases = {
        **MODELS,
        "minilm-int8": Case("minilm_q8", lambda: sentences(1, 128), 11),
        "bounded": Case("minilm", lambda: sentences(1, 16), 41, options=BOUNDS),
    }
    print("| Model | Arena, bytes: this / the other | Total, bytes | Time ratio | Load ratio | Difference |")
    print("|---" * 6 + "|")
    for name in args.cases:
        if name in cases:
            print(compare_builds(name, args.models / f"{cases[name].model}.onnx", cases[name], args), flush=True)
        elif name == "loop":
            with counting_loop() as model:
                print(compare_builds(name, model, Case("", counting_inputs, 3), args), flush=True)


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


def quantised(args: argparse.Namespace) -> str:
    """Each activation is quantised over its own range, so the last bit of one can change many bytes of the next."""
    model, threads = args.models / "minilm_q8.onnx", ["--threads", str(args.threads)]
    peer, similarities = OnnxRuntime(model, args.threads), []
    for length in range(14, 129, 6):
        inputs = sentences(1, length)
        run = run_tenure(args.tenure, model, inputs, threads)
        own, other = (outputs["last_hidden_state"].ravel() for outputs in (run.outputs, peer.run(inputs)))
        similarities.append(float(own @ other / np.linalg.norm(own) / np.linalg.norm(other)))
    mean, least = statistics.mean(similarities), min(similarities)
    require(mean >= 0.99 and least >= 0.98, f"the int8 MiniLM's cosine similarity is {mean:.4f}, at least {least:.4f}")
    line = f"MiniLM in int8: cosine similarity {mean:.4f} over {len(similarities)} inputs, and at least {least:.4f}"
    line += f"; {run.report['weight_bytes'] / MIB:.1f} MiB of weights, arena {run.report['arena_bytes'] / MIB:.2f} MiB"
    if args.check:
        return line
    rounds = [
        (run_tenure(args.tenure, model, inputs, threads, 11).report["median_ms"], peer.median_ms(inputs, 11))
        for _ in range(ROUNDS)
    ]
    own_ms, ratio = statistics.median(own for own, _ in rounds), statistics.median(own / ms for own, ms in rounds)
    return f"{line}; 1x128 takes {own_ms:.1f} ms, {ratio:.2f} times ONNX Runtime's"


def generate(args: argparse.Namespace) -> str:
    model, prompt, count = args.models / "distilgpt2.onnx", [464, 3139, 286, 4881, 318], 100
    done = subprocess.run([args.generate, model, *map(str, prompt)], stdout=subprocess.PIPE, text=True, check=True)
    peer, tokens = OnnxRuntime(model, args.threads), list(prompt)
    cache: Tensors = {f"past.{slot}": np.zeros((1, 12, 0, 64), np.float32) for slot in CACHE}
    for position in range(len(prompt) + count - 1):
        step = {"input_ids": np.array([[tokens[position]]]), "attention_mask": np.ones((1, position + 1), np.int64)}
        outputs = peer.run({**step, **cache})
        cache = {f"past.{slot}": outputs[f"present.{slot}"] for slot in CACHE}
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


def main() -> None:
    others = {"bounded": bounded, "minilm-int8": quantised, "generate": generate, "loop": loop}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=[*MODELS, *others])
    for option in ("--models", "--tenure", "--rten", "--generate", "--beside"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--tiling", action="store_true")
    args = parser.parse_args()
    if args.tiling:
        tilings(args)
        return
    if args.beside:
        beside(args)
        return
    if not args.check and MODELS.keys() & args.cases:
        print("| Model | Arena, MiB | ms: Tenure / ONNX Runtime / rten | Time ratio | Load ratio", end="")
        print(" | Weights, MiB (over the file's) | RSS past the total, MiB | Error |\n" + "|---" * 8 + "|")
    for case in args.cases:
        print(compare(case, args) if case in MODELS else f"\n{others[case](args)}", flush=True)


if __name__ == "__main__":
    main()
