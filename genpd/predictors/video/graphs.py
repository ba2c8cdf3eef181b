"""CUDA graphs: a denoiser launches thousands of small kernels, and a GPU runs them faster than Python can ask."""

import gc
import threading
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

MAX_GRAPHS = 8  # each keeps the memory of its activations

# A process can record one graph at a time, and all callers of a graph share its inputs and its output.
_lock = threading.Lock()


class Graph:
    """The kernels of one call of `function`, with the tensors that they read and write."""

    def __init__(self, function: Callable[..., Tensor], inputs: dict[str, Tensor]) -> None:
        self.graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        # Tensors made in a caller's inference mode could not be refilled outside it.
        with torch.inference_mode(False), torch.no_grad():
            self.inputs = {name: tensor.clone() for name, tensor in inputs.items()}
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function(**self.inputs)  # what only a first call does, such as compiling, cannot be recorded
            gc.collect()  # freeing an abandoned graph during the recording would spoil it
            with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
                self.output = function(**self.inputs)

    def replay(self, inputs: dict[str, Tensor]) -> Tensor:
        for name, tensor in inputs.items():
            self.inputs[name].copy_(tensor)
        self.graph.replay()
        return self.output.clone()


class Graphs:
    """The graphs of one function, for the input shapes that it met most recently."""

    def __init__(self) -> None:
        self._by_shapes: dict[Hashable, Graph] = {}

    def call(self, function: Callable[..., Tensor], device: torch.device, **inputs: Tensor) -> Tensor:
        """Return `function(**inputs)`, which may neither read a value on the CPU nor move its weights."""
        shapes = tuple((name, tensor.shape, tensor.dtype) for name, tensor in inputs.items())
        with _lock, torch.cuda.device(device):
            graph = self._by_shapes.pop(shapes) if shapes in self._by_shapes else Graph(function, inputs)
            self._by_shapes[shapes] = graph
            if len(self._by_shapes) > MAX_GRAPHS:
                del self._by_shapes[next(iter(self._by_shapes))]
            return graph.replay(inputs)
