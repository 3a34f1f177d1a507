"""Measures ONNX Runtime's working memory, with glibc's own counts of the heap."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runtimes import OnnxRuntime, Tensors

SECONDS = 0.3


class Counts(ctypes.Structure):
    """`struct mallinfo2`"""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def working_bytes(model: Path, inputs: Tensors, threads: int) -> int:
    """The heap's peak above the loaded model, outputs included, with ONNX Runtime's own arena off.

    It is sampled while the model runs, so it can only be too low.
    """
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Counts

    def in_use() -> int:
        counts = mallinfo2()
        return int(counts.uordblks + counts.hblkhd)

    peer = OnnxRuntime(model, threads, arena=False)

    def run() -> None:
        end = time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            peer.run(inputs)

    loaded = in_use()
    peak = loaded
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        while not running.done():
            peak = max(peak, in_use())
        running.result()
    return peak - loaded
