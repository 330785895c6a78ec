"""The Gregorian calendar on tensors, as ONNX has no type for times."""

from functools import cached_property

from skmltransform.ops.onnx_builder import Tensor

_MINUTE, _DAY = 60_000_000, 86_400_000_000  # in microseconds
_EPOCH_DAYS = 719_162  # days from the first of January of year 1 to 1970


def _count_days_before(year: Tensor) -> Tensor:
    elapsed_years = year - 1
    return elapsed_years * 365 + elapsed_years // 4 - elapsed_years // 100 + elapsed_years // 400


def _compute_year(days: Tensor) -> Tensor:
    estimate = days * 400 // 146_097 + 1  # exact, or one too low around New Year
    return (days >= _count_days_before(estimate + 1)).where(estimate + 1, estimate)


class Calendar:
    """The calendar fields of UTC epoch microseconds, named as in `DateParts`."""

    def __init__(self, micros: Tensor) -> None:
        self._micros = micros + _EPOCH_DAYS * _DAY  # never negative, so division rounds down
        self._days = self._micros // _DAY

    @cached_property
    def year(self) -> Tensor:
        return _compute_year(self._days)

    @cached_property
    def dayofyear(self) -> Tensor:
        return self._days - _count_days_before(self.year) + 1

    @cached_property
    def _days_since_march(self) -> Tensor:
        """From March 1, the leap day comes last, and every five months have 153 days."""
        days_remaining = _count_days_before(self.year + 1) - self._days
        return (days_remaining > 306).where(self.dayofyear + 305, -days_remaining + 306)

    @property
    def month(self) -> Tensor:
        return ((self._days_since_march * 5 + 2) // 153 + 2) % 12 + 1

    @property
    def day(self) -> Tensor:
        return (self._days_since_march * 5 + 2) % 153 // 5 + 1

    @property
    def weekday(self) -> Tensor:
        return self._days % 7

    @property
    def week(self) -> Tensor:
        thursday = self._days - self.weekday + 3
        return (thursday - _count_days_before(_compute_year(thursday))) // 7 + 1

    @property
    def hour(self) -> Tensor:
        return self._micros // (60 * _MINUTE) % 24

    @property
    def minute(self) -> Tensor:
        return self._micros // _MINUTE % 60
