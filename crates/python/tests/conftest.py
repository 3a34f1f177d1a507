import onnx
import pytest


@pytest.fixture
def proto():
    def parse(text):
        return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')

    return parse


@pytest.fixture
def double(proto):
    return proto("double (float[n, 2] x) => (float[n, 2] y, float[n, 2] z) { y = Add(x, x) z = Neg(x) }")


@pytest.fixture
def double_file(double, tmp_path):
    path = tmp_path / "double.onnx"
    onnx.save(double, path)
    return path
