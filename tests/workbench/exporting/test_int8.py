import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from part_mm.workbench.exporting.int8 import quantised


def test_a_product_with_an_outlier_stays_in_float32_and_no_answer_depends_on_its_batch():
    random = np.random.default_rng(0)
    first, second, images = (random.normal(size=s).astype(np.float32) for s in ((16, 512), (512, 8), (1, 5, 16)))
    spike = np.zeros(512, np.float32)
    spike[0], second[0] = 1e5, 0  # As in a trained transformer, the next layer ignores it.
    steps = (
        ("Identity", "images", "a"),
        ("MatMul", "a first", "b"),
        ("Add", "b spike", "c"),
        ("MatMul", "c second", "d"),
    )
    graph = helper.make_graph(
        [helper.make_node(kind, inputs.split(), [out], f"to {out}") for kind, inputs, out in steps],
        "two layers",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ("batch", 5, 16))],
        [helper.make_tensor_value_info("d", onnx.TensorProto.FLOAT, ("batch", 5, 8))],
        [numpy_helper.from_array(v, name) for name, v in dict(first=first, second=second, spike=spike).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    smaller = quantised(onnx.shape_inference.infer_shapes(model), [images])
    onnx.checker.check_model(smaller, full_check=True)
    (scan,) = [node for node in smaller.graph.node if node.op_type == "Scan"]
    kinds = [node.op_type for node in helper.get_node_attr_value(scan, "body").node]
    assert (kinds.count("MatMulInteger"), kinds.count("MatMul")) == (1, 1)
    session = onnxruntime.InferenceSession(smaller.SerializeToString())
    (found,) = session.run(None, {"images": images})
    (beside_a_brighter,) = session.run(None, {"images": np.concatenate([50 * images, images])})
    assert np.array_equal(beside_a_brighter[1:], found)
    expected = images @ first @ second
    assert np.linalg.norm(found - expected) < 0.03 * np.linalg.norm(expected)
