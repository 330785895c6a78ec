"""Reads and atomically replaces files in a local directory or at an fsspec URL."""

import glob
import os
import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from skmltransform.artifact.location import Location, format_location, has_secret, resolve_location
from skmltransform.errors import import_optional


class ArtifactDirectory(ABC):
    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def check_writable(self) -> None:
        """Raise if `write` would fail."""

    @abstractmethod
    def _create_file(self, temp_name: str, content: bytes, name: str) -> None: ...

    @abstractmethod
    def _rename_file(self, temp_name: str, name: str) -> None: ...

    @abstractmethod
    def _remove_file(self, name: str) -> None: ...

    def write(self, files: Mapping[str, bytes], previous_files: Mapping[str, bytes]) -> None:
        """Write all `files` under temporary names, then rename each.

        A file that is only in `previous_files` is removed, unless its content has been modified.
        """
        temp_names = {name: _generate_temp_name() for name in files}
        try:
            for name, temp_name in temp_names.items():
                self._create_file(temp_name, files[name], name)
            # Remove first: on a case-insensitive file system, an old name may equal a new one.
            for name in previous_files.keys() - files.keys():
                with suppress(OSError):
                    if self.read(name) == previous_files[name]:
                        self._remove_file(name)
            for name, temp_name in temp_names.items():
                self._rename_file(temp_name, name)
        except BaseException:
            for temp_name in temp_names.values():
                with suppress(Exception):
                    self._remove_file(temp_name)
            raise


def _generate_temp_name() -> str:
    return f".{secrets.token_hex(8)}.tmp"


class _LocalDirectory(ArtifactDirectory):
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, name: str) -> bytes:
        try:
            return (self._path / name).read_bytes()
        except NotADirectoryError as error:
            raise FileNotFoundError(name) from error

    def check_writable(self) -> None:
        existing_path = next(path for path in (self._path, *self._path.parents) if path.exists())
        with tempfile.NamedTemporaryFile(dir=existing_path, prefix=".", suffix=".tmp"):
            pass

    def _create_file(self, temp_name: str, content: bytes, name: str) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        with (self._path / temp_name).open("xb") as file:
            with suppress(FileNotFoundError):  # keep the mode of the file being replaced
                (self._path / temp_name).chmod((self._path / name).stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    def _rename_file(self, temp_name: str, name: str) -> None:
        (self._path / temp_name).replace(self._path / name)

    def _remove_file(self, name: str) -> None:
        (self._path / name).unlink()


class _RemoteDirectory(ArtifactDirectory):
    def __init__(self, url: str) -> None:
        core = import_optional("fsspec.core", "fsspec", "A URL as the location")
        self._filesystem, path = core.url_to_fs(url)
        # Only HTTP keeps the query in the path. Other file systems drop it or treat it as a name.
        is_http = path.startswith(("http://", "https://"))
        directory, separator, query = path.partition("?") if is_http else (path, "", "")
        self._path, self._query = directory.rstrip("/"), separator + query

    def _get_path(self, name: str) -> str:
        return f"{self._path}/{name}{self._query}"

    def read(self, name: str) -> bytes:
        self._filesystem.invalidate_cache()  # another process may have replaced the file
        # Without `start`, s3fs fetches a large file in parts, which can race with a write.
        return self._filesystem.cat_file(self._get_path(name), start=0)

    def check_writable(self) -> None:
        temp_name = _generate_temp_name()
        self._create_file(temp_name, b"", temp_name)
        self._remove_file(temp_name)

    def _create_file(self, temp_name: str, content: bytes, name: str) -> None:
        # On an object store (async, no leading slash), `makedirs` would create the bucket.
        if self._path.startswith("/") or not self._filesystem.async_impl:
            self._filesystem.makedirs(self._path, exist_ok=True)
        self._filesystem.pipe_file(self._get_path(temp_name), content)

    def _rename_file(self, temp_name: str, name: str) -> None:
        # fsspec's default `mv` expands globs. File systems without `cp_file` override it.
        if glob.has_magic(self._path):
            with suppress(NotImplementedError):
                self._filesystem.cp_file(self._get_path(temp_name), self._get_path(name))
                return self._remove_file(temp_name)
        return self._filesystem.mv(self._get_path(temp_name), self._get_path(name))

    def _remove_file(self, name: str) -> None:
        self._filesystem.rm_file(self._get_path(name))


@contextmanager
def open_directory(location: Location) -> Iterator[ArtifactDirectory]:
    """Open `location`. If it has a secret, errors keep only their type and HTTP status."""
    path = resolve_location(location)
    try:
        yield _LocalDirectory(path) if isinstance(path, Path) else _RemoteDirectory(path)
    except Exception as error:
        if isinstance(error, ImportError) or not has_secret(location):
            raise
        preserved_types = FileNotFoundError, PermissionError
        error_type = next((cls for cls in preserved_types if isinstance(error, cls)), OSError)
        cause = f"{type(error).__name__} {getattr(error, 'status', '')}".strip()
        redacted_error = error_type(f"{cause} from {format_location(location)}")
        try:
            raise redacted_error from None
        finally:
            redacted_error.__context__ = None  # `from None` only suppresses its display


@contextmanager
def open_for_writing(location: Location) -> Iterator[ArtifactDirectory]:
    try:
        with open_directory(location) as directory:
            yield directory
    except OSError as error:
        message = (
            f"Cannot write the artifact to {format_location(location)}: {error.strerror or error}. "
            "Any existing artifact there is unchanged."
        )
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from error
