"""Runs a glmt command with a stand-in accelerator, `--device standin`, whose values live on the CPU.

Like CUDA, it refuses to mix its tensors with the host's. It also refuses anything inside a training step
that would make the host wait for a GPU. Registering a backend can't be undone, hence a process of its own.
"""

import sys

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

aten = torch.ops.aten
#: Operators that take tensors from both sides, as they do with CUDA.
CROSSING = {aten.copy_, aten._foreach_copy_, aten._pack_padded_sequence}
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
#: Their result, or its size, must be known on the host.
READING = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select}


class Fault(BaseException):
    """Not an Exception, so that no handler in glmt can turn it into a message."""


class Watch:
    in_step = False
    operations = 0


class DeviceTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device="standin:0", **layout
        )
        tensor.values_on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy._is_param = getattr(self, "_is_param", False)
        return copy

    def __reduce_ex__(self, protocol):
        return self.values_on_cpu.clone().__reduce_ex__(protocol)


def unwrapped(tree):
    return pytree.tree_map_only(DeviceTensor, lambda tensor: tensor.values_on_cpu, tree)


def check(operator, args, kwargs):
    tensors = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_device = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
    # A single number on the host may join any operation.
    on_host = any(not isinstance(tensor, DeviceTensor) and tensor.ndim for tensor in tensors)
    kind, target = operator.overloadpacket, kwargs.get("device")
    indexed_from_host = on_host and kind in INDEXING and isinstance(args[0], DeviceTensor)
    if on_device and on_host and kind not in CROSSING and not indexed_from_host:
        raise Fault(f"{operator} has tensors on two devices")
    downloads = on_device and target is not None and target.type == "cpu"
    uploads_and_waits = kind is aten._to_copy and not on_device and not kwargs.get("non_blocking")
    if Watch.in_step and (kind in READING or downloads or uploads_and_waits or indexed_from_host):
        raise Fault(f"{operator} makes the host wait inside a step")


def dispatch(operator, args, kwargs):
    on_device = any(isinstance(leaf, DeviceTensor) for leaf in pytree.tree_leaves((args, kwargs)))
    target = kwargs.get("device")
    if not on_device and (target is None or target.type != "standin"):
        return operator(*args, **kwargs)
    check(operator, args, kwargs)
    Watch.operations += 1
    result = operator(*unwrapped(args), **unwrapped(kwargs) | ({"device": "cpu"} if target else {}))
    into_host = operator.overloadpacket is aten.copy_ and not isinstance(args[0], DeviceTensor)
    if result is None or into_host or (target is not None and target.type == "cpu"):
        return result
    if operator.overloadpacket is aten._pack_padded_sequence:
        return DeviceTensor(result[0]), result[1]  # The batch sizes stay on the host.
    result = pytree.tree_map_only(torch.Tensor, DeviceTensor, result)
    return return_and_correct_aliasing(operator, args, kwargs, result) if on_device else result


class Factories(TorchDispatchMode):
    """Catches `torch.zeros(device="standin")` and uploads, which have no argument of ours."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


class Crossing(torch.autograd.Function):
    """To the other side, unwatched."""

    @staticmethod
    def other_side(tensor):
        return (
            tensor.values_on_cpu.clone() if isinstance(tensor, DeviceTensor) else DeviceTensor(tensor.clone())
        )

    @staticmethod
    def forward(context, tensor):
        return Crossing.other_side(tensor)

    @staticmethod
    def backward(context, gradient):
        return Crossing.other_side(gradient)


class RecurrentLayers(TorchFunctionMode):
    """PyTorch has LSTM and GRU cells only for the devices that it knows."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (torch.lstm, torch.gru) and isinstance(args[0], DeviceTensor):
            results = function(*pytree.tree_map_only(DeviceTensor, Crossing.apply, args))
            return tuple(map(Crossing.apply, results))
        return function(*args, **kwargs or {})


class Backend(backend_registration._DummyBackendModule):
    def device_count(self):
        return 1

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def main(arguments):
    backend_registration._setup_privateuseone_for_python_backend("standin", backend_module=Backend())
    torch.autograd.set_multithreading_enabled(False)  # Modes hold in one thread only.
    sys.modules["torch.optim.adam"]._device_dtype_check_for_fused = lambda *_: None

    from glmt_lobes import EventBrain, cli, gpu

    fit_batch = EventBrain.fit_batch

    def watched(brain, batch):
        Watch.in_step = brain.step > 1  # The first step makes the optimizer's state.
        try:
            return fit_batch(brain, batch)
        finally:
            Watch.in_step = False

    EventBrain.fit_batch = watched
    with Factories(), RecurrentLayers():
        gpu.NON_BLOCKING_TYPES.add("standin")  # It stands in for CUDA.
        status = cli.main(arguments)
    print(f"{Watch.operations} operations on the stand-in", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
