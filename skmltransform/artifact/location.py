"""Resolves and normalizes artifact locations, and redacts their credentials."""

import os
import re
from pathlib import Path

type Location = str | os.PathLike[str]

_SCHEME = re.compile(r"[\w+.:-]{2,}:[/\\]")  # a single letter is a Windows drive
_LOCAL_SCHEME = re.compile(r"^(file|local)://")
# A user name without a password, as in abfs://container@account, is a secret only over HTTP.
_CREDENTIALS = re.compile(r"(:/+)[^/:]*:(?!\d+/|:)(?:[^/]*|[^?]*)@|(https?:/+)[^/?]*@")
_QUERY = re.compile(r"\?.*", re.DOTALL)
_MASK = "***"


def redact_location(location: Location) -> str:
    text = str(location)
    if not _SCHEME.match(text):
        return text
    return _QUERY.sub(f"?{_MASK}", _CREDENTIALS.sub(rf"\1\2{_MASK}@", text))


def has_secret(location: Location) -> bool:
    return redact_location(location) != str(location)


def format_location(location: Location) -> str:
    """Quote `location` for a message, without its credentials and query."""
    return repr(re.sub(r"(?<=://)[^/]*@", "", redact_location(location).removesuffix(f"?{_MASK}")))


def resolve_location(location: Location, base_directory: str = "") -> Path | str:
    """Return a local path as an absolute path under `base_directory`, and a URL unchanged."""
    text = str(location)
    if "://" not in text:
        if _SCHEME.match(text):
            raise ValueError(
                f"{format_location(text)} is a URL with one slash after its scheme, as "
                "pathlib.Path produces. Pass the URL as a string."
            )
        return Path(base_directory, Path(location).expanduser()).absolute()
    if f"/{_MASK}@" in text or text.endswith(f"?{_MASK}"):
        raise ValueError(
            f"The password or query of {format_location(text)} was redacted when the estimator "
            "was pickled. Pass the full URL to set_params."
        )
    if _LOCAL_SCHEME.match(text):
        return resolve_location(_LOCAL_SCHEME.sub("", text), base_directory)
    return text


def normalize_location(location: Location) -> str:
    """Return a string that is equal for locations that refer to the same directory."""
    text = _LOCAL_SCHEME.sub("", str(location))
    if "://" in text:
        return _QUERY.sub("", text).rstrip("/")
    return os.path.realpath(os.path.expanduser(text))
