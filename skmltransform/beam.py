"""`MLTransform` as a Beam `PTransform`, so that a Beam program changes only its imports."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from skmltransform.errors import build_dependency_error

try:
    import apache_beam as beam
    from apache_beam.transforms.window import GlobalWindows
except ModuleNotFoundError as error:
    raise build_dependency_error("apache-beam", "skmltransform.beam") from error

import skmltransform
from skmltransform import compose
from skmltransform.artifact.location import Location
from skmltransform.engines import beam as engine
from skmltransform.engines.beam_schema import infer_row_type
from skmltransform.engines.beam_script import bundle_script_classes
from skmltransform.estimator import params, steps
from skmltransform.estimator.base import finish_fit
from skmltransform.estimator.modes import check_mode
from skmltransform.ir.protocol import NamedTransform
from skmltransform.planner.plan import Plan


class MLTransform(beam.PTransform):
    """Fit and apply transforms (write mode), or apply stored ones (read mode).

    It takes dicts, named tuples or Rows, and gives a `beam.Row` for each. A transformed cell is
    a 1-D array of float32, int64 or bytes. The artifact is that of `skmltransform.MLTransform`.
    """

    def __init__(
        self,
        *,
        write_artifact_location: Location | None = None,
        read_artifact_location: Location | None = None,
        transforms: Sequence[Any] | None = None,
    ) -> None:
        super().__init__()
        check_mode(write_artifact_location, read_artifact_location, transforms)
        if not (write_artifact_location or read_artifact_location):
            raise ValueError(
                "Either a read_artifact_location or write_artifact_location must be specified."
            )
        self.write_artifact_location = os.fspath(write_artifact_location or "")
        self.read_artifact_location = os.fspath(read_artifact_location or "")
        self.transforms = list(transforms or ())
        self._exc_class: Any = None  # the exceptions that make a record a bad one
        self._threshold = 1.0

    def with_transform(self, transform: Any) -> Self:
        """Append a transform and return self."""
        steps.check_step_type(transform)
        self.transforms.append(transform)
        return self

    def with_exception_handling(
        self, *, exc_class: Any = Exception, use_subprocess: bool = False, threshold: float = 1
    ) -> Self:
        """Return good and bad rows as a pair. A bad one has `element`, `msg` and `stack`.

        Bad records are left out of the fit too. `exc_class` and `threshold` are those of Beam's
        `ParDo`, and `use_subprocess` has no effect.
        """
        self._exc_class, self._threshold = exc_class, threshold
        return self

    def expand(self, pcoll: Any) -> Any:
        batches, stages = pcoll | "Batch" >> beam.ParDo(engine.BatchFn()), []
        if self.write_artifact_location:
            if not pcoll.is_bounded:
                raise ValueError(
                    "Write mode needs a bounded PCollection. A stream needs read mode."
                )
            plan = Plan(self._validate_steps())
            if class_name := plan.find_supervised_step():
                raise ValueError(
                    f"Write mode would leak each record's label into its own {class_name} "
                    "value. Fit with skmltransform.MLTransform on other rows, and use read mode "
                    "here."
                )
            compose.check_writable(plan, self.write_artifact_location)
            if self._exc_class is not None:
                filter_bad = beam.FlatMap(engine.filter_bad_elements, plan, self._exc_class)
                stages.append(batches | filter_bad.with_outputs("bad", "counts", main="good"))
                batches = stages[0].good
            plans = engine.fit_batches(batches, plan)
        else:
            plan = _read_plan(
                self.read_artifact_location
            )  # a bad location fails before the job starts
            location = pcoll.pipeline | beam.Create([self.read_artifact_location])
            plans = location | "Read" >> beam.Map(bundle_script_classes(_read_plan))
        schema = infer_row_type(plan, pcoll.element_type)
        fitted = beam.pvalue.AsSingleton(plans)
        apply = beam.FlatMap(
            bundle_script_classes(engine.transform_batch), fitted, self._exc_class, bool(schema)
        )
        stages.append(batches | "Apply" >> apply.with_outputs("bad", "counts", main="good"))
        good = stages[-1].good
        good.element_type = schema or Any
        done = [stage.counts for stage in stages] | "Counts" >> beam.Flatten()
        if self._threshold < 1:
            done = engine.check_threshold(done, self._threshold)
        if self.write_artifact_location:
            done = beam.pvalue.AsIter(done | "Done" >> beam.WindowInto(GlobalWindows()))
            _ = plans | "Write" >> beam.Map(
                bundle_script_classes(_write_plan), self.write_artifact_location, done
            )
        if self._exc_class is None:
            return good
        return good, [stage.bad for stage in stages] | "Bad" >> beam.Flatten()

    def _validate_steps(self) -> list[NamedTransform]:
        # In Beam a name is only a label, which may repeat.
        numbered = [
            (f"{type(t).__name__.lower()}-{n}", t) for n, t in enumerate(self.transforms, 1)
        ]
        try:
            return steps.validate_steps(self.transforms, compose.PARAMETERS)
        except ValueError:
            return steps.validate_steps(numbered, compose.PARAMETERS)


def _write_plan(plan: Plan, location: str, _done: Any) -> None:
    """The side input delays this until all records are transformed, so a failure writes nothing."""
    finish_fit(plan)
    compose.write_artifact(plan, location)


def _read_plan(location: str) -> Plan:
    return compose.MLTransform.load(location)._get_plan()


def _wrap_with_validation(cls: Any) -> Callable[..., Any]:
    """Check the arguments at once, as Beam does and a scikit-learn constructor may not."""

    @functools.wraps(cls, updated=())
    def create(*args: Any, **options: Any) -> Any:
        transform = cls(*args, **options)
        if params.is_sequence(transform.columns) and not len(transform.columns):
            raise RuntimeError(f"Columns are not specified. Name the columns of {cls.__name__}.")
        transform.check_params()
        return transform

    return create


# Every transform, under Beam's name and under ours
_TRANSFORMS = {
    name: _wrap_with_validation(cls)
    for name, cls in vars(skmltransform).items()
    if isinstance(cls, type) and issubclass(cls, skmltransform.ColumnTransform)
    if not cls.__module__.endswith(".column_transform")
}
globals().update(_TRANSFORMS)
__all__ = ["MLTransform", *_TRANSFORMS]

if TYPE_CHECKING:
    from skmltransform import *  # noqa: F403
