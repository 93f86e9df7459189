"""What a model is built from. A model is a function from `Inputs` to its logits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from gridids_flwr.data.encoding.encoder import Encoder
from gridids_flwr.models.layers import Bins, OneHot, Spread, Tensor
from gridids_flwr.models.runtime import keras


@dataclass(frozen=True)
class Shape:
    """All that a network needs to know of the encoder."""

    bins: tuple[int, ...]
    binned: bool
    vocabularies: tuple[int, ...]
    classes: int

    @classmethod
    def of(cls, encoder: Encoder) -> Shape:
        bins = tuple(count for _, count in encoder.inputs)
        bins = bins if any(bins) else (1,) * len(bins)
        return cls(bins, encoder.binned, encoder.vocabularies, len(encoder.classes))


class Inputs:
    """The symbolic inputs of a network."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.classes = shape.classes
        self.codes = sum(shape.vocabularies)
        self.numbers = keras.Input((len(shape.bins),), name="numbers")
        self.distinct = keras.Input((len(shape.vocabularies),), dtype="int32", name="distinct")
        self.which = keras.Input((), dtype="int32", name="which")

    @cached_property
    def features(self) -> Tensor:
        """The numbers, each expanded into its bins if the encoder has bins."""
        return Bins(self.shape.bins)(self.numbers) if self.shape.binned else self.numbers

    @cached_property
    def smooth_features(self) -> Tensor:
        """The numbers themselves, with their bins faint beside them, so that a network learns
        trends first and detail only where the rows insist."""
        if not self.shape.binned:
            return self.numbers
        used = [column for column, bins in enumerate(self.shape.bins) if bins]
        trends = keras.ops.clip(keras.ops.take(self.numbers, used, axis=1), 0.0, 1.0) * 3 - 1.5
        return keras.ops.concatenate([self.features * 0.4, trends], 1)

    def from_categories(self, network: Callable[[Tensor], Tensor]) -> Tensor:
        """(rows, width) from a network of the category codes, run once for each distinct set."""
        return Spread()(network(self.distinct), self.which)

    @cached_property
    def one_hot(self) -> Tensor:
        return self.from_categories(OneHot(self.shape.vocabularies))

    @cached_property
    def flat(self) -> Tensor:
        """The whole row as one vector: features, then categories one-hot."""
        return (
            keras.ops.concatenate([self.features, self.one_hot], 1)
            if self.codes > 1
            else self.features
        )
