"""What the core needs of a transform. `ColumnTransform` has the default implementation."""

from enum import Enum
from typing import Any, Protocol

from skmltransform.adapters.table import Name
from skmltransform.columnar.column import Kind
from skmltransform.schema.spec import Spec


class Role(Enum):
    """How a transform uses a column that it lists in `list_inputs`."""

    FEATURE = "feature"
    CATEGORY = "category"  # a feature that it replaces as tokens; earlier scalers skip it
    NESTED = "nested"  # a feature whose paths become input fields
    KEY = "key"  # groups the rows; earlier scalers skip it
    LABEL = "label"  # read only at fit; no step selects it, and no matrix has it


class Transform(Protocol):
    dtype: Any

    @property
    def accepts(self) -> Kind | None: ...
    @property
    def produces(self) -> Kind | None: ...
    @property
    def fills(self) -> bool: ...
    def list_inputs(self) -> list[tuple[Name, Role]]: ...
    def selects_column(self, spec: Spec, /) -> bool: ...
    def build_step(self, builder: Any, names: list[Name]) -> None: ...
    def check_fit(self, graph: Any, step: Any) -> list[str]: ...
    def get_text_files(self, learned: Any) -> dict[str, Any]: ...


type NamedTransform = tuple[str, Transform]


def list_feature_names(transform: Transform) -> list[Name]:
    """Return the names of a transform's features; None stands for a selection by type."""
    return [name for name, role in transform.list_inputs() if role not in (Role.KEY, Role.LABEL)]
