"""Text embeddings from a pretrained model, which is not stored in the artifact."""

import functools
import os
import threading
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from skmltransform.columnar import parallel
from skmltransform.columnar.column import Array, Column, Kind, lengths_to_offsets
from skmltransform.columnar.dictionary import dictionary_decode
from skmltransform.columnar.text import factorize
from skmltransform.errors import ArtifactError, ColumnValueError, import_optional
from skmltransform.estimator import params
from skmltransform.estimator.column_transform import ColumnTransform
from skmltransform.ir.aggregate import Learned
from skmltransform.ir.builder import GraphBuilder
from skmltransform.ir.node import Node
from skmltransform.ir.step_builder import Outputs
from skmltransform.ops.base import Op, Rows
from skmltransform.schema.spec import Spec
from skmltransform.stats import Statistic
from skmltransform.transforms.text import read_text

# Part of the artifact format. It is long, so that it also detects where a model truncates texts.
_PROBE = "Is the café in Zürich open? 猫, 42! " + " ".join(f"Day {n} was wet." for n in range(120))
_RELATIVE_TOLERANCE = (
    1e-3  # relative to the probe embedding's norm; other hardware rounds differently
)
_LIST_ERROR = (
    "{step} needs one text per row, but column {column} holds lists",
    "Join each list into one text.",
)
_lock = threading.RLock()  # a tokenizer fails if threads share it, and PyTorch has its own threads


@functools.cache
def _load_model(name: str, max_seq_length: int | None) -> tuple[Any, Array]:
    """Return the model, and its embedding of `_PROBE`."""
    library = import_optional(
        "sentence_transformers", "sentence-transformers", "SentenceTransformerEmbeddings"
    )
    model = library.SentenceTransformer(name, trust_remote_code=False)
    if max_seq_length:
        model.max_seq_length = max_seq_length
    return model, model.encode(_PROBE, show_progress_bar=False)


class _TextCount(Statistic):
    """Nothing is learned from the texts, but only a step with a statistic can store a value."""

    def update(self, column: Column) -> None:
        self.count += int((~column.missing_values()).sum())

    def merge(self, other: Self) -> None:
        self.count += other.count


@dataclass(eq=False, repr=False)
class SentenceTransformerEmbeddings(ColumnTransform):
    """Embed each text as a fixed-length list of numbers. Missing text gives a missing list.

    It needs the `embeddings` extra. The artifact stores the model's name and its embedding of one
    fixed text, and rejects a model whose embedding differs. Results agree between batches to 1e-5.

    Parameters
    ----------
    model_name : str or Path
        A name on the Hugging Face Hub, or a directory.
    columns, name, suffix
        See `ColumnTransform`. `columns` is required.
    max_seq_length : int, optional
        Truncate texts to this many tokens, instead of the model's own limit.
    max_batch_size : int, optional
        The number of texts per model call; 32 by default.
    min_batch_size, large_model
        Beam's parameters, which have no effect.
    """

    model_name: Any
    columns: Any = None
    max_seq_length: int | None = None
    _: KW_ONLY
    min_batch_size: int | None = None
    max_batch_size: int | None = None
    large_model: bool = False
    name: str | None = None
    suffix: str | None = None

    accepts = Kind.TEXT
    parameter_constraints = {
        "model_name": params.Constraint(
            lambda value: value and params.LOCATION.test(value), "a model's name or directory"
        ),
        "columns": params.NAMED_COLUMNS,
        "max_seq_length": params.integer_between(1).or_none(),
        "max_batch_size": params.integer_between(1).or_none(),
    }

    def statistic(self) -> Statistic:
        return _TextCount()

    def learn(self, texts: Statistic) -> Learned:
        return {"probe": self._get_model()[1]}

    def describe(self, source: Spec, learned: Learned) -> dict[str, Spec]:
        if source.is_list:
            raise ColumnValueError(*_LIST_ERROR)
        length = len(learned["probe"]) if learned else None
        return {"": self.output_like(source)._replace(is_list=True, length=length, padded=True)}

    def kernel(self, probe: Array) -> Op:
        # With no cell form, even a few records go to the model as one batch.
        return Rows(functools.partial(self._embed, probe))

    def build(self, builder: GraphBuilder, column: Node) -> Outputs:
        self.describe(column.spec, {})  # rejects lists before a model is loaded
        return self.apply_kernel(builder, column.spec, read_text(builder, column, self))

    def _get_model(self) -> tuple[Any, Array]:
        with _lock:
            return _load_model(
                os.fspath(self.model_name), self.max_seq_length and int(self.max_seq_length)
            )

    def _embed(self, probe: Array, column: Column) -> Column:
        if column.offsets is not None:
            raise ColumnValueError(*_LIST_ERROR)
        texts = column.as_lists()
        # Decoding drops the unused categories of a categorical column.
        codes, distinct = factorize(dictionary_decode(texts.values))
        vectors = self._encode(probe, distinct.to_pylist()) if len(distinct) else probe[:0]
        offsets = lengths_to_offsets(texts.lengths() * len(probe))
        return Column(vectors[codes].ravel(), Kind.NUMBER, offsets, texts.missing_rows)

    def _encode(self, probe: Array, texts: list[str]) -> Array:
        model, actual = self._get_model()
        tolerance = _RELATIVE_TOLERANCE * np.linalg.norm(probe)
        if not (actual.shape == probe.shape and np.linalg.norm(actual - probe) <= tolerance):
            raise ArtifactError(
                f"The model {os.fspath(self.model_name)!r} gives other embeddings than it did at "
                "fit. Restore the original model, or fit again."
            )
        with _lock:
            return model.encode(
                texts, batch_size=self.max_batch_size or 32, show_progress_bar=parallel.is_verbose()
            )
