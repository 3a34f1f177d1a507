import gc
import resource
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import tenure


def rows(count):
    return np.arange(2 * count, dtype=np.float32).reshape(count, 2)


def test_a_session_stands_in_for_onnx_runtime(double):
    ours = tenure.session(double)
    theirs = onnxruntime.InferenceSession(double.SerializeToString())
    for ports in ("get_inputs", "get_outputs"):
        found, expected = ([(p.name, p.type, p.shape) for p in getattr(s, ports)()] for s in (ours, theirs))
        assert found == expected
    for names in (None, [], ["z"], ["z", "y"]):
        for feed in ({"x": rows(3)}, {"x": [[1, 2]]}):
            for found, expected in zip(ours.run(names, feed), theirs.run(names, feed), strict=True):
                assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("graph", "given"),
    [
        ("g (float[1, 2] x, float[2, n] w) => (y) <float[2, 1] w = {3, 4}> { y = MatMul(x, w) }", {"w": rows(2)}),
        ("g (float[1, 2] x, int64[1] k) => (y) <int64[1] k = {1}> { y, i = TopK(x, k) }", {"k": np.array([2])}),
    ],
)
def test_an_input_with_an_initializer_may_be_given_or_not(proto, graph, given):
    ours = tenure.session(proto(graph))
    theirs = onnxruntime.InferenceSession(proto(graph).SerializeToString())
    for more in ({}, given, {}, given):
        feed = {"x": rows(1), **more}
        assert_array_equal(ours.run(None, feed)[0], theirs.run(None, feed)[0], strict=True)
    with pytest.raises(tenure.InputError, match="no input `typo`"):
        ours.run(None, {"x": rows(1), "typo": rows(1)})


def test_a_length_that_depends_on_data_has_the_name_that_bounds_it(proto):
    model = proto("g (bool[4] x) => (int64[1, found] y, z) { y = NonZero(x) z = Neg(y) }")
    assert [port.shape for port in tenure.session(model).get_outputs()] == [[1, "found"], [1, "z:1"]]


def test_an_open_dimension_follows_the_inputs(double):
    session = tenure.session(double)
    assert session.plan is None
    plans = set()
    for count in [3, *range(100), 5]:
        assert_array_equal(session.run(["y"], {"x": rows(count)})[0], 2 * rows(count))
        plans.add(str(session.plan.options))
    assert len(plans) <= 7


def test_an_open_dimension_keeps_to_the_budget(double):
    session = tenure.session(double, budget=1536)
    for count in (8, 96, 8):
        assert_array_equal(session.run(["y"], {"x": rows(count)})[0], 2 * rows(count))
    with pytest.raises(tenure.BudgetError):
        session.run(None, {"x": rows(200)})


@pytest.mark.parametrize("caller_outputs", [False, True])
def test_results_outlive_later_runs_and_the_session(double, caller_outputs):
    session = tenure.session(double, max={"n": 8}, caller_outputs=caller_outputs)
    first = session.run(None, {"x": rows(4)})[0]
    session.run(None, {"x": -rows(8)})
    del session
    gc.collect()
    first += 1
    assert_array_equal(first, 2 * rows(4) + 1)


def test_any_layout_of_an_array(double):
    session = tenure.session(double, max={"n": 8})
    unaligned = np.frombuffer(b"\0" + rows(4).tobytes(), np.float32, offset=1).reshape(4, 2)
    layouts = [np.asfortranarray(rows(4)), rows(8)[::-2], np.broadcast_to(rows(1), (5, 2)), rows(4).astype(">f4")]
    for x in [*layouts, unaligned, rows(0), np.frombuffer(rows(2).tobytes(), np.float32).reshape(2, 2)]:
        assert_array_equal(session.run(["y"], {"x": x})[0], 2 * x)


def test_a_dense_input_is_not_copied(proto):
    session = tenure.session(proto("total (float[1000000] x) => (float[1] y) { y = ReduceSum(x) }"))
    x = np.ones(1_000_000, np.float32)
    tracemalloc.start()
    (y,) = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y == 1_000_000
    assert peak < x.nbytes / 100


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("bool", np.array([True, False])),
        ("uint8", np.array([1, 255], np.uint8)),
        ("int64", np.array([-(2**62), 7])),
        ("double", np.array([0.1, np.inf])),
        ("float16", np.array([0.1, 2], np.float16)),
        ("bfloat16", np.array([0.1, 2], ml_dtypes.bfloat16)),
        ("string", np.array(["naïve", ""], object)),
    ],
)
def test_each_type_and_scalars(proto, name, x):
    session = tenure.session(
        proto(f"same ({name}[2] x, {name} s) => ({name}[2] y, {name} t) {{ y = Identity(x) t = Identity(s) }}")
    )
    y, t = session.run(None, {"x": x, "s": x[0]})
    assert_array_equal(y, x, strict=True)
    assert (t.shape, t.item()) == ((), x[0])
    assert session.get_inputs()[0].type == f"tensor({name})"


@pytest.mark.parametrize("options", [{}, {"max": {"n": 8}}])
@pytest.mark.parametrize(
    ("names", "feed", "complaint"),
    [
        (None, {}, "`x`"),
        (None, {"x": rows(1), "w": rows(1)}, "`w`"),
        (["w"], {"x": rows(1)}, "`w`"),
        (None, {"x": rows(1).astype(np.float64)}, "f64"),
        (None, {"x": rows(1).astype(np.complex64)}, "complex64"),
        (None, {"x": rows(1).ravel()}, "shape"),
        (None, {"x": [[1], [2, 3]]}, "not a tensor"),
    ],
)
def test_wrong_inputs(double, options, names, feed, complaint):
    session = tenure.session(double, **options)
    with pytest.raises(tenure.InputError, match=complaint):
        session.run(names, feed)
    assert_array_equal(session.run(["y"], {"x": rows(2)})[0], 2 * rows(2))


def test_states(proto):
    model = proto("sum (float[2] x, float[2] old) => (float[2] y, float[2] new) { new = Add(old, x) y = Neg(new) }")
    session = tenure.session(model, state={"old": "new"})
    assert [port.name for port in session.get_inputs() + session.get_outputs()] == ["x", "y"]
    for _ in range(3):
        session.run(None, {"x": [1, 2]})
    with pytest.raises(tenure.InputError):
        session.run(["absent"], {"x": [1, 2]})
    assert_array_equal(session.state("old"), [3, 6])
    session.set_state("old", np.array([10, 20], np.float32))
    assert_array_equal(session.run(None, {"x": [1, 2]})[0], [-11, -22])
    session.reset_state()
    assert_array_equal(session.state("old"), [0, 0])


def test_threads_may_share_a_session(double):
    session = tenure.session(double, max={"n": 64})
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda count: session.run(["y"], {"x": rows(count)})[0], range(64))
    for count, y in enumerate(results):
        assert_array_equal(y, 2 * rows(count))


def test_other_threads_go_on_during_a_run(proto):
    session = tenure.session(proto("square (float[256,256] x) => (float[256,256] y) { y = MatMul(x, x) }"))
    feed = {"x": np.ones((256, 256), np.float32)}
    events = []

    def run():
        for _ in range(10_000):
            session.run(None, feed)
            if events:
                break
        events.append("ran")

    # With so long an interval, this thread goes on only when the other gives up the lock by itself.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=run)
        thread.start()
        events.append("went on")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["went on", "ran"]


def test_runs_leak_nothing(double):
    session = tenure.session(double, max={"n": 256})
    feed = {"x": rows(256)}

    def blocks_after(runs):
        for _ in range(runs):
            session.run(None, feed)
        gc.collect()
        return sys.getallocatedblocks(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    references = sys.getrefcount(feed["x"])
    blocks, peak = blocks_after(1000)
    later_blocks, later_peak = blocks_after(100_000)
    remaining = sys.getrefcount(feed["x"])
    assert later_blocks - blocks < 100
    assert later_peak < 1.01 * peak
    assert remaining == references
