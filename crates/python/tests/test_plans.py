import json
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import pytest

import tenure


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "tenure", *map(str, arguments)], capture_output=True, text=True)


def test_every_source_gives_the_same_plan(double, double_file):
    sources = [double, double.SerializeToString(), bytearray(double.SerializeToString()), double_file, str(double_file)]
    assert {tenure.plan(source, dims={"n": 64}).arena_bytes for source in sources} == {1024}


def test_a_plan_has_the_keys_and_values_of_the_json(double_file):
    plan = tenure.load(double_file).plan(max={"n": 100}, align=256, caller_outputs=True, rewrite=False, budget="1MiB")
    options = ["--max", "n=100", "--align", "256", "--caller-outputs", "--no-rewrite", "--budget", "1MiB"]
    expected = json.loads(command("plan", double_file, *options, "--format", "json").stdout)
    assert {key: getattr(plan, key) for key in expected} == expected
    assert expected.keys() <= tenure.Plan.__annotations__.keys()


def test_a_plan_prints_and_draws_itself(double_file):
    plan = tenure.plan(double_file, dims={"n": 64})
    assert str(plan) == command("plan", double_file, "--dim", "n=64").stdout
    assert plan.explain("y") == command("explain", double_file, "y", "--dim", "n=64").stdout
    assert ElementTree.fromstring(plan._repr_svg_()).tag.endswith("svg")


@pytest.mark.parametrize(
    ("keywords", "options", "kind", "status"),
    [
        ({}, [], tenure.OptionError, 1),
        ({"dims": {"m": 1}}, ["--dim", "m=1"], tenure.OptionError, 2),
        ({"dims": {"n": -1}}, ["--dim", "n=-1"], tenure.OptionError, 2),
        ({"reuse": "often"}, ["--reuse", "often"], tenure.OptionError, 2),
    ],
)
def test_errors_have_the_messages_of_the_command(double_file, keywords, options, kind, status):
    with pytest.raises(kind) as raised:
        tenure.plan(double_file, **keywords)
    done = command("plan", double_file, *options)
    assert done.returncode == status
    assert done.stderr.startswith(f"error: {raised.value}\n")


def test_errors_have_types(double, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        tenure.load(tmp_path / "absent.onnx")
    with pytest.raises(tenure.ModelError, match="truncated"):
        tenure.load(double.SerializeToString()[:40])
    with pytest.raises(TypeError, match="not int"):
        tenure.load(3)
    with pytest.raises(tenure.BudgetError, match="budget"):
        tenure.plan(double, dims={"n": 64}, budget=100)
    with pytest.raises(tenure.OptionError, match="colour"):
        tenure.plan(double, colour="red")


def test_packing():
    buffers = [(0, 2, 1024), (1, 3, 256), (2, 4, 1024)]
    layout = tenure.pack(buffers)
    assert (layout.size, layout.lower_bound, layout.optimal) == (1280, 1280, True)
    assert layout.offsets in ([0, 1024, 0], [256, 0, 256])
    assert tenure.pack([]).offsets == []
    with pytest.raises(tenure.BudgetError):
        tenure.pack(buffers, capacity="1KiB")
    for wrong in [(3, 1, 8), (0, 1, -8), (0, 1)]:
        with pytest.raises(tenure.OptionError):
            tenure.pack([wrong])


def test_planning_does_not_import_numpy(double_file):
    script = "import sys, tenure; tenure.plan(sys.argv[1], dims={'n': 1}); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, double_file], check=True)
