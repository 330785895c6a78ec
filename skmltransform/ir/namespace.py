"""The mapping from column names to nodes, as steps add, replace and drop columns."""

from collections.abc import Collection, Mapping, Sequence

from skmltransform.adapters.table import Name
from skmltransform.errors import InputError, normalize_name
from skmltransform.ir.node import Node, Scope, Step
from skmltransform.ops.readers import Field
from skmltransform.schema.paths import (
    PathSegments,
    get_segments_after,
    is_within,
    list_parent_paths,
)
from skmltransform.schema.spec import Spec


def create_input_node(name: Name, spec: Spec) -> Node:
    return Node(Field(name, spec.is_list, spec.placeholder_tokens), (), spec, name, (name,))


class ColumnNamespace:
    """The columns after the steps so far.

    Unless `drop_is_final`, a dropped column stays available to a later step that names it.
    """

    def __init__(
        self, fields: Mapping[Name, Spec], labels: Collection[Name], drop_is_final: bool
    ) -> None:
        self.inputs = {name: create_input_node(name, spec) for name, spec in fields.items()}
        self.columns = {  # in output order
            name: node
            for name, node in self.inputs.items()
            if not (node.spec.is_ignored or node.spec.is_path)
        }
        self.paths = {name for name, spec in fields.items() if spec.is_path}
        self.parents = {parent for path in self.paths for parent in list_parent_paths(path)}
        self.labels = labels
        self.kept: set[Node] = set()  # returned even under remainder="drop"
        self.weighted: dict[Node, Scope] = {}  # each output of a scope that returns weights
        self.dropped: dict[Name, Step] = {}
        self._drop_is_final = drop_is_final
        self._excluded_paths = [name for name in labels if drop_is_final and name in self.paths]

    def drop(self, name: Name, step: Step) -> None:
        self.columns.pop(name, None)
        if self._drop_is_final:
            self.dropped[name] = step
            self._excluded_paths += [name] * (name in self.paths)

    def remove_dropped_paths(self) -> None:
        """Remove the path columns that lie in a dropped column, unless a step kept them."""
        for name, node in list(self.columns.items()) if self.dropped else ():
            dropped_name = self._find_dropped(name) if node.spec.is_path and not node.step else None
            if dropped_name is not None and (dropped_name == name or node not in self.kept):
                del self.columns[name]

    def _find_dropped(self, name: Name) -> Name | None:
        """Return the dropped column or path that `name` is, or lies in."""
        if name in self.dropped:
            return name
        candidates = self.dropped if name in self.paths else ()  # a flat name may contain a dot
        return next((other for other in candidates if is_within(name, other)), None)

    def is_dropped_key(self, name: Name) -> bool:
        """Return whether a key that was no column at fit matches or lies in a dropped one."""
        if not self.dropped or (name in self.inputs and name not in self.paths):
            return False
        return any(is_within(normalize_name(name), normalize_name(x)) for x in self.dropped)

    def find_excluded_path(self, name: Name) -> Name | None:
        """Return a dropped path or a label that lies in the column `name`."""
        return next((x for x in self._excluded_paths if x != name and is_within(x, name)), None)

    def check_not_dropped(self, name: Name, step: Step) -> None:
        if (dropped_name := self._find_dropped(name)) is not None:
            dropping_step = self.dropped[dropped_name]
            raise InputError(
                f"{step} reads column {name!r}, but {dropping_step} dropped {dropped_name!r}. "
                f"Move {dropping_step.class_name} after that step."
            )

    def check_no_excluded_path(self, node: Node, reader: object) -> None:
        if self._excluded_paths and not node.step and (path := self.find_excluded_path(node.name)):
            raise InputError(
                f"{reader} reads all of column {node.name!r}, but {path!r} in it is dropped or is "
                "a label. Name the other paths, or put Flatten first."
            )

    def group_dropped_paths(self) -> dict[Name, Sequence[PathSegments]]:
        """Return the paths to remove from each key that may pass through."""
        paths_by_key: dict[Name, list[PathSegments]] = {}
        for path, step in self.dropped.items():
            for parent in list_parent_paths(path):
                # A flat column such as "a.b" may later arrive nested, in a new key "a".
                node = self.columns.get(parent) if path in self.paths else None
                if node is None and parent in self.inputs:
                    continue
                if node and (node.step or node.spec.is_path):
                    raise InputError(
                        f"{step} cannot remove {path!r} from column {parent!r}, which a step "
                        f"returns. Drop {parent!r}, and name its other paths before."
                    )
                paths_by_key.setdefault(parent, []).append(get_segments_after(parent, path))
        return dict(paths_by_key)
