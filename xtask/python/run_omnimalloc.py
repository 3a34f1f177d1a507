"""Packs one CSV file with omnimalloc on one thread, and prints the bytes and the seconds taken.

With a second argument it runs omnimalloc's search for that many seconds, else its greedy portfolio.
"""

import importlib
import sys
import time


def main(path: str, seconds: str | None = None) -> None:
    # Imported by name, so that checking this file's types does not need the package.
    omnimalloc = importlib.import_module("omnimalloc")
    omnimalloc.set_max_threads(1)
    problem = importlib.import_module("omnimalloc.io").load_allocation(path)
    allocator = "omni"
    if seconds is not None:
        search = importlib.import_module("omnimalloc.allocators").SupermallocAllocator
        allocator = search(timeout=float(seconds), num_threads=1)
    started = time.perf_counter()
    size = omnimalloc.allocate(problem, allocator).size
    print(size, time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
