"""Running the exported network on LiteRT."""

from ai_edge_litert.interpreter import Interpreter

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding import fixed_batches
from gridids_flwr.data.encoding.encoder import Encoded
from gridids_flwr.process import silenced

_BATCHES = (32, 512)


class LiteNetwork:
    def __init__(self, flatbuffer: bytes) -> None:
        self._flatbuffer = flatbuffer
        self._runners: dict[
            tuple[int, int], tuple[Interpreter, dict[str, int], dict[str, int]]
        ] = {}

    def predict(self, rows: Encoded) -> dict[str, Array]:
        return fixed_batches.predict(self._invoke, rows, _BATCHES)

    def _invoke(self, numbers: Array, distinct: Array, which: Array) -> dict[str, Array]:
        inputs = {"numbers": numbers, "distinct": distinct, "which": which}
        shapes = len(numbers), len(distinct)
        if shapes not in self._runners:
            self._runners[shapes] = self._prepare(inputs)
        interpreter, input_slots, output_slots = self._runners[shapes]
        for name, slot in input_slots.items():
            interpreter.set_tensor(slot, inputs[name])
        interpreter.invoke()
        return {name: interpreter.get_tensor(slot) for name, slot in output_slots.items()}

    def _prepare(
        self, inputs: dict[str, Array]
    ) -> tuple[Interpreter, dict[str, int], dict[str, int]]:
        with silenced():
            interpreter = Interpreter(model_content=self._flatbuffer, num_threads=1)
            runner = interpreter.get_signature_runner()
            taken, given = (
                {name: tensor["index"] for name, tensor in details.items()}
                for details in (runner.get_input_details(), runner.get_output_details())
            )
            del runner  # it would check every shape again at each call, and pins the tensors
            for name, slot in taken.items():
                interpreter.resize_tensor_input(slot, inputs[name].shape, strict=True)
            interpreter.allocate_tensors()
        return interpreter, taken, given
