"""Text in an ONNX graph.

ONNX can neither format a number like `to_token` nor escape a token, so a graph never builds text.
Instead, each `OnnxText` converts the tokens that it is compared with to its own source values.
"""

import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from skmltransform.columnar.column import MISSING_ID
from skmltransform.columnar.placeholders import build_placeholder_pattern
from skmltransform.ops.onnx_builder import NoOnnxFormError, Tensor

_EMPTY_TOKEN_MESSAGE = '"" is one of its tokens, and a graph reads that as missing'


class OnnxText:
    def is_missing(self) -> Tensor:
        raise NotImplementedError

    def find_indices(self, tokens: Sequence[str], skips_nfc: bool = False) -> Tensor:
        """Return each text's index in `tokens`, or -1 if it is unknown or missing."""
        raise NotImplementedError


@dataclass
class StringTensor(OnnxText):
    tensor: Tensor

    def mask_placeholders(self, tokens: Sequence[str]) -> StringTensor:
        """Replace each placeholder that is not in `tokens` by "", which is missing."""
        if "" in tokens:
            raise NoOnnxFormError(_EMPTY_TOKEN_MESSAGE)
        text, pattern = self.tensor, build_placeholder_pattern()
        is_missing = text.builder.apply("RegexFullMatch", text, dtype=bool, pattern=pattern)
        if tokens:
            is_missing &= text.translate(dict.fromkeys(tokens, 1), 0).equals(0)
        return StringTensor(is_missing.where("", text))

    def is_missing(self) -> Tensor:
        return self.tensor.equals("")

    def find_indices(self, tokens: Sequence[str], skips_nfc: bool = False) -> Tensor:
        indices = {token: index for index, token in enumerate(tokens)}
        if "" in indices:
            raise NoOnnxFormError(_EMPTY_TOKEN_MESSAGE)
        if not skips_nfc:
            indices |= {
                unicodedata.normalize("NFD", token): index for token, index in indices.items()
            }
        return self.tensor.translate(indices, MISSING_ID)


@dataclass
class NumbersAsText(OnnxText):
    numbers: Tensor
    format_number: Callable[[float], Any]
    dtype: Any  # of the numbers in fit
    was_text: bool  # in fit, so a token may not be the canonical format of any number

    def is_missing(self) -> Tensor:
        return self.numbers.is_nan()

    def find_indices(self, tokens: Sequence[str], skips_nfc: bool = False) -> Tensor:
        indices = {}
        for index, token in enumerate(tokens):
            with suppress(ValueError):
                number = float(self.dtype({"True": 1, "False": 0}.get(token, token)))
                if self.format_number(number) == token:
                    indices[number] = index
                elif token.lstrip("-").isdigit() and int(token) != float(token):
                    raise NoOnnxFormError("a double cannot hold its ids; pass them as text")
                elif self.was_text:
                    raise NoOnnxFormError(
                        f"a double cannot distinguish {token!r} from {self.format_number(number)!r}"
                    )
        return self.numbers.translate(indices, MISSING_ID)


@dataclass
class FilledText(OnnxText):
    text: OnnxText
    value: str

    def is_missing(self) -> Tensor:
        was_missing = self.text.is_missing()
        return was_missing & False

    def find_indices(self, tokens: Sequence[str], skips_nfc: bool = False) -> Tensor:
        value = self.value if skips_nfc else unicodedata.normalize("NFC", self.value)
        index = tokens.index(value) if value in tokens else MISSING_ID
        return self.text.is_missing().where(index, self.text.find_indices(tokens, skips_nfc))
