"""Writes an estimator to a location, and reads it back."""

from collections.abc import Mapping

from skmltransform.artifact import file
from skmltransform.artifact.directory import open_directory, open_for_writing
from skmltransform.artifact.location import Location, format_location
from skmltransform.artifact.serialization import SerializableMixin
from skmltransform.errors import ArtifactError


def check_writable(estimator: SerializableMixin, location: Location) -> None:
    """Raise the errors that `write` would raise, so that they occur before the fit."""
    file.check_storable(estimator)
    with open_for_writing(location) as directory:
        directory.check_writable()


def write_estimator(
    estimator: SerializableMixin,
    location: Location,
    sidecar_files: Mapping[str, bytes],
    previous_sidecar_files: Mapping[str, bytes],
) -> None:
    """Write `estimator` and `sidecar_files`, replacing `previous_sidecar_files`."""
    files = {**sidecar_files, _get_file_name(type(estimator)): file.dumps(estimator)}
    with open_for_writing(location) as directory:
        directory.write(files, previous_sidecar_files)


def read_estimator[T: SerializableMixin](cls: type[T], location: Location) -> T:
    file_name = _get_file_name(cls)
    try:
        with open_directory(location) as directory:
            content = directory.read(file_name)
        estimator = file.loads(content)
        if not isinstance(estimator, cls) or not estimator._is_complete():
            raise ArtifactError(f"it contains no fitted {cls.__name__}")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"There is no {file_name} in {format_location(location)}. Pass the directory that was "
            "passed as write_artifact_location or to save."
        ) from None
    except ArtifactError as error:
        message = f"Cannot load {file_name} from {format_location(location)}: {error}."
        raise ArtifactError(message) from error.__cause__
    return estimator


def _get_file_name(cls: type) -> str:
    return f"{cls.__name__.lower()}.joblib"
