"""An ONNX graph with its transformers' matrix products in int8."""

import copy
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...utils.errors import PartError

# One scale serves a whole input, so a value this many times the mean leaves the usual ones two or three of 255 steps.
# In SigLIP 2's later layers, some are 60,000 times the mean.
OUTLIER = 100


def quantised(proto: Any, batches: Iterable[np.ndarray]) -> Any:
    """Products whose input has outliers on `batches` stay in float32, as do the classifier's small ones."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in proto.graph.value_info}
    weights = {tensor.name for tensor in proto.graph.initializer if len(tensor.dims) == 2}
    products = [n for n in proto.graph.node if n.op_type == "MatMul" and n.input[1] in weights]
    on_tokens = [n for n in products if ranks.get(n.input[0], 0) > 2]
    if not on_tokens:
        raise PartError("--int8 speeds up transformers, and this model has none. Export it without.")
    spiky = _with_outliers(proto, sorted({n.input[0] for n in on_tokens}), batches)
    if not (chosen := [n.name for n in on_tokens if n.input[0] not in spiky]):
        raise PartError("Every layer of this model has values that int8 cannot hold. Export it without --int8.")
    del proto.graph.value_info[:]
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(proto, source := Path(scratch, "float32.onnx"))
        # 7 bits, as CPUs without VNNI overflow on 8.
        options = dict(per_channel=True, reduce_range=True, weight_type=QuantType.QInt8, nodes_to_quantize=chosen)
        quantize_dynamic(source, target := Path(scratch, "int8.onnx"), ["MatMul"], **options)
        return _image_by_image(onnx.load(target))


def _image_by_image(proto: Any) -> Any:
    """The graph inside a `Scan` over the batch. It finds its scales from its whole input, which is then one image."""
    from onnx import helper, numpy_helper

    inner = proto.graph
    edge = {value.name: f"{value.name} of one" for value in (*inner.input, *inner.output)}
    inputs, outputs = copy.deepcopy(list(inner.input)), copy.deepcopy(list(inner.output))
    for node in inner.node:
        node.input[:] = [edge.get(name, name) for name in node.input]
        node.output[:] = [edge.get(name, name) for name in node.output]
    for value in *inner.input, *inner.output:
        value.name = edge[value.name]
        value.type.tensor_type.shape.dim[0].dim_value = 1

    scanned = [f"{value.name} of each" for value in outputs]  # (B,1,...)
    nodes = [
        helper.make_node("Unsqueeze", ["images", "second axis"], ["batches of one"]),
        helper.make_node("Scan", ["batches of one"], scanned, body=inner, num_scan_inputs=1),
    ]
    for name, value in zip(scanned, outputs, strict=True):
        nodes.append(helper.make_node("Squeeze", [name, "second axis"], [value.name]))
    axis = numpy_helper.from_array(np.array([1], np.int64), "second axis")
    proto.graph.CopyFrom(helper.make_graph(nodes, "image by image", inputs, outputs, [axis]))
    return proto


def _with_outliers(proto: Any, names: list[str], batches: Iterable[np.ndarray]) -> set[str]:
    import onnx
    import onnxruntime

    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    del proto.graph.output[-len(names) :]
    return {
        name
        for batch in batches
        for name, size in zip(names, map(np.abs, session.run(names, {"images": batch})), strict=True)
        if size.max() > OUTLIER * size.mean()
    }
