"""Compares Tenure with ONNX Runtime and rten. `cargo xtask bench` runs it, and docs/benchmarks.md explains it."""

import argparse
import statistics
from pathlib import Path

from bench_checks import BOUNDS, CHECKS, counting_inputs, counting_loop
from heap import working_bytes
from runtimes import (
    MIB,
    ROUNDS,
    OnnxRuntime,
    Package,
    Tensors,
    TenureRun,
    cosine,
    relative_error,
    require,
    rten_median_ms,
    run_tenure,
)
from workloads import MODELS, Case, sentences

BUILD_ROUNDS = 10

disagreeing: set[str] = set()


def agreement(name: str, found: Tensors, peers: Tensors) -> str:
    """How near the outputs are to ONNX Runtime's. If that is not near enough, the run fails once its table is whole."""
    case = MODELS[name]
    expected = case.compared(peers)
    if case.length_tolerance is not None:
        share = sum(found[key].size for key in expected) / sum(output.size for output in expected.values())
        figure = f"length {share:.2f}"
        is_near = abs(share - 1) <= case.length_tolerance
    elif case.least_cosine is not None:
        similarity = cosine(found, expected)
        figure = f"cosine {similarity:.3f}"
        is_near = similarity >= case.least_cosine
    else:
        error = relative_error(found, expected)
        figure = f"{error:.0e}"
        is_near = error <= case.tolerance
    if is_near:
        return figure
    disagreeing.add(name)
    return f"**{figure}, too far**"


def check(name: str, args: argparse.Namespace) -> str:
    case = MODELS[name]
    model = case.path(args.models)
    inputs = case.feed(args.models)
    run = run_tenure(args.tenure, model, inputs, [*case.options, f"--threads={args.threads}"])
    return f"{name} beside ONNX Runtime: {agreement(name, run.outputs, OnnxRuntime(model, 1).run(inputs))}"


def file_bytes(model: Path) -> int:
    return sum(file.stat().st_size for file in model.parent.glob(f"{model.name}*"))


def compare(name: str, args: argparse.Namespace) -> str:
    """A row of the table. The runtimes take turns, and each ratio is the median over the rounds."""
    case = MODELS[name]
    model = case.path(args.models)
    inputs = case.feed(args.models)
    options = [*case.options, f"--threads={args.threads}"]
    package = Package(model, options, inputs) if args.package else None
    peer = OnnxRuntime(model, args.threads)
    # It reaches its full speed in its third run.
    peer.run(inputs)
    expected = peer.run(inputs)

    runs = []
    peer_times = []
    package_times = []
    for _ in range(args.rounds):
        peer_times.append(peer.median_ms(inputs, case.repeat))
        peer.rest()
        runs.append(run_tenure(args.tenure, model, inputs, options, case.repeat))
        if package:
            package_times.append(package.median_ms(case.repeat))
    own_times = [run.report["median_ms"] for run in runs]

    def ratio(times: list[float]) -> str:
        if not times:
            return "-"
        return f"{statistics.median(own / other for own, other in zip(times, peer_times, strict=True)):.2f}"

    run = runs[0]
    report = run.report
    own_bytes = report["arena_bytes"] + report["state_bytes"] + report["dynamic_peak_bytes"]
    # What Tenure holds as state, ONNX Runtime's caller holds.
    caches = sum(tensor.nbytes for key, tensor in inputs.items() if report["state_bytes"] and key.startswith("past"))
    rten_ms = None
    if args.rten and (case.sizes or not case.options):
        rten_ms = rten_median_ms(args.rten, model, case.sizes, args.threads, case.repeat + 1)
    times = [statistics.median(own_times), statistics.median(peer_times), rten_ms]
    cells = [
        name,
        f"{own_bytes / MIB:.2f} / {(working_bytes(model, inputs, args.threads) + caches) / MIB:.2f}",
        " / ".join("-" if ms is None else f"{ms:.0f}" if ms >= 100 else f"{ms:.3g}" for ms in times),
        ratio(own_times),
        ratio(package_times),
        f"{statistics.median(run.report['load_ms'] for run in runs) / peer.load_ms:.1f}",
        f"{report['weight_bytes'] / MIB:.1f} ({report['weight_bytes'] / file_bytes(model):.2f})",
        f"{(run.peak_bytes - report['total_bytes'] - run.file_bytes) / MIB:+.0f}",
        agreement(name, run_tenure(args.tenure, model, inputs, options).outputs, expected),
    ]
    return f"| {' | '.join(cells)} |"


def compare_tilings(name: str, args: argparse.Namespace) -> str:
    """A row for whole tensors, the default and the smallest plan, which take turns."""
    case = MODELS[name]
    model = case.path(args.models)
    inputs = case.feed(args.models)
    options = [*case.options, "--threads", str(args.threads)]
    choices = [["--no-tiling"], [], ["--budget", "min"]]
    rounds = [
        [run_tenure(args.tenure, model, inputs, [*options, *choice], case.repeat) for choice in choices]
        for _ in range(ROUNDS)
    ]
    expected = OnnxRuntime(model, args.threads).run(inputs)
    errors = [agreement(name, run.outputs, expected) for run in rounds[0]]

    def time_ratio(choice: int) -> str:
        ratios = (runs[choice].report["median_ms"] / runs[0].report["median_ms"] for runs in rounds)
        return f"{statistics.median(ratios):.2f}"

    loading = statistics.median(runs[2].report["load_ms"] for runs in rounds) / 1000

    arenas = [f"{run.report['arena_bytes'] / MIB:.2f}" for run in rounds[0]]
    extra_work = f"{rounds[0][2].report['extra_work']:.0%}"
    cells = [name, *arenas, time_ratio(1), time_ratio(2), extra_work, f"{loading:.2f}", errors[2]]
    return f"| {' | '.join(cells)} |"


def tilings(args: argparse.Namespace) -> None:
    print("| Model | Whole, MiB | Default, MiB | `min`, MiB | Default's time | `min`'s time", end="")
    print(" | `min`'s extra work | Loading `min`, s | `min`'s error |\n" + "|---" * 9 + "|")
    for name in args.cases:
        if name in MODELS:
            print(compare_tilings(name, args), flush=True)


def compare_builds(name: str, model: Path, case: Case, args: argparse.Namespace) -> str:
    """A row for this build beside another. They take turns, and swap places in every round."""
    inputs = case.feed(args.models)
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
    cases = {**MODELS, "bounded": Case("minilm", lambda: sentences(1, 16), 41, options=BOUNDS)}
    print("| Model | Arena, bytes: this / the other | Total, bytes | Time ratio | Load ratio | Difference |")
    print("|---" * 6 + "|")
    for name in args.cases:
        if name in cases:
            print(compare_builds(name, cases[name].path(args.models), cases[name], args), flush=True)
        elif name == "loop":
            with counting_loop() as model:
                print(compare_builds(name, model, Case("", counting_inputs, 3), args), flush=True)


def peers(args: argparse.Namespace) -> None:
    if not args.check and MODELS.keys() & args.cases:
        print("| Model | Working memory, MiB: Tenure / ONNX Runtime | ms: Tenure / ONNX Runtime / rten", end="")
        print(" | Time ratio | From Python | Load ratio | Weights, MiB (over the file)", end="")
        print(" | RSS past the total, MiB | Error |\n" + "|---" * 9 + "|")
    row = check if args.check else compare
    for case in args.cases:
        print(row(case, args) if case in MODELS else f"\n{CHECKS[case](args)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="all by default")
    for option in ("--models", "--tenure", "--rten", "--generate", "--beside"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    for switch in ("--check", "--tiling", "--package"):
        parser.add_argument(switch, action="store_true")
    args = parser.parse_args()
    args.cases = args.cases or [*MODELS, *CHECKS]
    if args.tiling:
        tilings(args)
    elif args.beside:
        beside(args)
    else:
        peers(args)
    require(not disagreeing, f"too far from ONNX Runtime: {', '.join(sorted(disagreeing))}")


if __name__ == "__main__":
    main()
