"""A fake CUDA device whose tensors hold values, so that whole commands run on it.

All stays on the CPU. A mark on a tensor's storage says that it is on the GPU, and what CUDA would refuse is refused.
It finds mixed devices and forgotten copies to the host. It says nothing of kernels, number formats or speed.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("cuda:0"), torch.device("cpu")
_MAY_MIX = ("copy_", "__getitem__", "__setitem__", "view_as")
_NOT_COMPUTING = ("_parse_to", "untyped_storage", "backward", "__set__", "_has_compatible_shallow_copy_type")


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def _marked(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().is_on_gpu = True
    return result


def _names_the_gpu(value):
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == "cuda"


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.operations = 0  # on the GPU
        self.rounded = 0  # float32 convolutions that cuDNN might run in TF32
        self.planned = 0  # masked attentions for which cuDNN might build a plan

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "__get__":
            return self._attribute(func, args[0])
        if func is torch.device or name in _NOT_COMPUTING:
            return func(*args, **kwargs)
        if name == "pin_memory":
            return args[0]
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        is_wanted_there = any(map(_names_the_gpu, leaves))
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(func, args, kwargs, is_wanted_there)
        if not (is_wanted_there or any(map(is_on_gpu, tensors))):
            return func(*args, **kwargs)

        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name in _MAY_MIX:
            if name != "copy_" and not is_on_gpu(args[0]) and any(each.ndim for each in tensors[1:] if is_on_gpu(each)):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor")
            is_wanted_there = is_on_gpu(args[0])
        elif is_wanted_there or name in ("new_tensor", "expand_as"):
            args, kwargs = tree_map(lambda value: CPU if _names_the_gpu(value) else value, (args, kwargs))
            return _marked(func(*args, **kwargs).clone())
        elif any(each.ndim and not is_on_gpu(each) for each in tensors):
            raise RuntimeError(f"Expected all tensors of {name} to be on the same device, but found cuda:0 and cpu")
        else:
            is_wanted_there = str(kwargs.get("device")) != "cpu"
        self.operations += 1
        if name == "conv2d" and not torch.is_autocast_enabled("cuda"):
            self.rounded += torch.backends.cudnn.conv.fp32_precision == "tf32"
        if name == "scaled_dot_product_attention" and len(tensors) > 3:
            self.planned += torch.backends.cuda.cudnn_sdp_enabled()
        result = func(*args, **kwargs)
        return _marked(result) if is_wanted_there else result

    def _attribute(self, getter, tensor):
        value, name = getter(tensor), getattr(getter.__self__, "__name__", "")
        if not is_on_gpu(tensor):
            return value
        return {"device": GPU, "is_cuda": True, "is_cpu": False}.get(name, _marked(value))

    def _moved(self, func, args, kwargs, is_wanted_there):
        tensor, *rest = args
        targets = [*rest, *kwargs.values()]
        if func.__name__ in ("cpu", "cuda"):
            result, is_wanted_there = tensor, func.__name__ == "cuda"
        else:
            if likes := [each for each in targets if isinstance(each, Tensor)]:
                is_wanted_there = is_on_gpu(likes[0])
            elif not any(isinstance(each, str | torch.device) for each in targets):
                is_wanted_there = is_on_gpu(tensor)
            rest, kwargs = tree_map(lambda value: CPU if _names_the_gpu(value) else value, (rest, kwargs))
            result = func(tensor, *rest, **kwargs)
        if is_on_gpu(result) != is_wanted_there:
            result = result.clone()
        return _marked(result) if is_wanted_there else result


@contextmanager
def pretend_gpu():
    facts = dict(
        is_available=True,
        device_count=1,
        current_device=0,
        get_device_name="pretend",
        get_device_capability=(9, 0),
        get_arch_list=["sm_90"],
        is_bf16_supported=True,
        is_current_stream_capturing=False,
        device=nullcontext(),
        manual_seed_all=None,
        max_memory_allocated=0,
        reset_peak_memory_stats=None,
    )
    with ExitStack() as stack:
        for name, value in facts.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *args, value=value, **kwargs: value))
        stack.enter_context(patch.object(torch.optim.Optimizer, "_accelerator_graph_capture_health_check", create=True))
        stack.enter_context(patch("mmengine.runner.runner.collect_env", dict))
        stack.enter_context(patch("part_mm.engine.settings.usable_cores", lambda: 1))
        stack.enter_context(patch("part_mm.engine.settings._workers_that_fit", lambda *arguments: 0))
        yield stack.enter_context(PretendGpu())
