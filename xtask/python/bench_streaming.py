"""Runs models in a total budget beside their resident plans, for the table of docs/streaming.md."""

import argparse
import mmap
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from runtimes import MIB, relative_error, run_tenure
from workloads import MODELS

TOTALS = {
    "resnet50": "8MiB",
    "minilm-1x128": "4MiB",
    "whisper-encoder": "12MiB",
    "smollm2-step": "48MiB",
    "mobilenetv2-qdq": "1MiB",
    "minilm-int8": "2MiB",
    "smollm2-int8-step": "32MiB",
    "smollm2-q4-step": "32MiB",
}
HEADING = [
    "Model",
    "Resident total, MiB",
    "Total, MiB",
    "Streamed, MiB",
    "ms: resident / streamed / one read",
    "Time less one read, over resident",
    "Cold ms: streamed / one read",
    "RSS past the total, MiB",
    "Difference",
]


def files_of(model: Path) -> list[Path]:
    return sorted(model.parent.glob(f"{model.name}*"))


def read_ms(model: Path) -> float:
    """The time to read the model's files from end to end, into one aligned buffer."""
    with mmap.mmap(-1, MIB) as buffer:
        start = time.perf_counter()
        for path in files_of(model):
            with path.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
        return 1e3 * (time.perf_counter() - start)


def evict(model: Path) -> None:
    """Drops the model's files from the system's cache."""
    for path in files_of(model):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold(name: str, options: list[str], args: argparse.Namespace) -> str:
    """The first run and one read, of a copy that is not in the cache."""
    case = MODELS[name]
    original = case.path(args.models)
    with tempfile.TemporaryDirectory() as folder:
        for path in files_of(original):
            shutil.copy(path, folder)
        model = Path(folder, original.name)
        evict(model)
        run = run_tenure(args.tenure, model, case.inputs(), options)
        evict(model)
        return f"{run.report['median_ms']:.0f} / {read_ms(model):.0f}"


def row(name: str, total: str, args: argparse.Namespace) -> str:
    """The two plans and the plain read take turns, and the ratio is the median over the rounds."""
    case = MODELS[name]
    model = case.path(args.models)
    inputs = case.inputs()
    options = [*case.options, f"--threads={args.threads}"]
    limited = [*options, f"--total-budget={total}"]

    rounds = []
    for _ in range(args.rounds):
        resident = run_tenure(args.tenure, model, inputs, options, case.repeat)
        streamed = run_tenure(args.tenure, model, inputs, limited, case.repeat)
        rounds.append((resident.report["median_ms"], streamed.report["median_ms"], read_ms(model)))

    report = streamed.report
    cells = [
        name,
        f"{resident.report['total_bytes'] / MIB:.1f}",
        f"{report['total_bytes'] / MIB:.2f}",
        f"{report['streamed_bytes'] / MIB:.1f}",
        " / ".join(f"{statistics.median(times):.1f}" for times in zip(*rounds, strict=True)),
        f"{statistics.median((own - read) / held for held, own, read in rounds):.2f}",
        cold(name, limited, args) if args.cold else "-",
        f"{(streamed.peak_bytes - report['total_bytes'] - streamed.file_bytes) / MIB:+.1f}",
        f"{relative_error(streamed.outputs, resident.outputs):.0e}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="each as NAME or NAME=TOTAL; those of the table by default")
    for option in ("--models", "--tenure"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cold", action=argparse.BooleanOptionalAction, default=hasattr(os, "posix_fadvise"))
    args = parser.parse_args()

    print(f"| {' | '.join(HEADING)} |\n" + "|---" * len(HEADING) + "|")
    for case in args.cases or TOTALS:
        name, _, total = case.partition("=")
        print(row(name, total or TOTALS.get(name, "min"), args), flush=True)


if __name__ == "__main__":
    main()
