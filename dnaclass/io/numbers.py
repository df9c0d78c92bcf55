"""Numbers to and from text, a column at a time."""

import math

import numpy as np

from dnaclass.io.texts import Texts, skip_blanks, trim_blanks
from dnaclass.runtime.arrays import Bytes, Floats, Ints, inlined, unsigned
from dnaclass.runtime.kernel import heavy_kernel

MAX_NUMBER_BYTES = 20
_ZERO, _POINT, _MINUS, _PLUS, _LOWER_E, _UPPER_E = b"0.-+eE"
_MAX_EXPONENT = 308
_TENS = np.array([float(f"1e{power}") for power in range(_MAX_EXPONENT + 1)])
_WHOLE_TENS = 10 ** np.arange(19)
_DIGIT_PAIRS = np.frombuffer(b"".join(b"%02d" % pair for pair in range(100)), np.uint8)


def parse_numbers(texts: Texts, decimal_mark: str) -> Floats:
    """NaN where a text is no decimal number. Exact for everyday numbers, else within 3 ulps."""
    values = np.empty(len(texts))
    _parse_numbers(values, texts.data, texts.starts, texts.ends, ord(decimal_mark))
    return values


def integer_texts(numbers: Ints) -> Texts:
    starts = np.arange(len(numbers)) * MAX_NUMBER_BYTES
    texts = Texts(np.empty(len(numbers) * MAX_NUMBER_BYTES, np.uint8), starts, starts.copy())
    _write_integers(numbers, texts.data, texts.ends)
    return texts


@heavy_kernel
def _write_integers(numbers: Ints, out: Bytes, ends: Ints) -> int:
    for row in range(len(numbers)):
        ends[row] = write_integer(out, ends[row], numbers[row])
    return 0


@heavy_kernel
def _parse_numbers(values: Floats, data: Bytes, starts: Ints, ends: Ints, point: int) -> int:
    for row in range(len(values)):
        start = skip_blanks(data, starts[row], ends[row])
        values[row] = _parse_number(data, start, trim_blanks(data, start, ends[row]), point)
    return 0


@inlined
def _parse_sign(data: Bytes, at: int, stop: int) -> tuple[int, int]:
    if at == stop:
        return 1, at
    negative = int(data[at] == _MINUS)
    return 1 - 2 * negative, at + (negative | int(data[at] == _PLUS))


@inlined
def _parse_number(data: Bytes, at: int, stop: int, point: int) -> float:
    sign, at = _parse_sign(data, at, stop)
    mantissa, power, digits, in_fraction = 0, 0, 0, 0
    while at < stop:
        digit = np.int64(data[unsigned(at)]) - _ZERO
        if 0 <= digit <= 9:
            digits += 1
            if mantissa < _WHOLE_TENS[17]:
                mantissa, power = mantissa * 10 + int(digit), power - in_fraction
            else:
                power += 1 - in_fraction
        elif digit == point - _ZERO and not in_fraction:
            in_fraction = 1
        else:
            break
        at += 1
    if at + 1 < stop and (data[at] == _LOWER_E or data[at] == _UPPER_E):
        exponent_sign, at = _parse_sign(data, at + 1, stop)
        exponent = 0 if at < stop else -1
        while at < stop and _ZERO <= data[at] <= _ZERO + 9:
            exponent = min(exponent * 10 + int(np.int64(data[at])) - _ZERO, 9999)
            at += 1
        if exponent < 0:
            return math.nan
        power += exponent_sign * exponent
    if at < stop or not digits:
        return math.nan
    return sign * _times_ten_to(float(mantissa), power)


@inlined
def _times_ten_to(value: float, power: int) -> float:
    while abs(power) > _MAX_EXPONENT:
        value *= 1e300 if power > 0 else 1e-300
        power -= 300 if power > 0 else -300
    return float(value * _TENS[power] if power >= 0 else value / _TENS[-power])


@inlined
def _write_digits(out: Bytes, at: int, number: int, count: int) -> int:
    """Write `number` as exactly `count` digits."""
    rest, position = unsigned(number), at + count
    while position - at >= 2:
        pair = unsigned(2) * (rest % unsigned(100))
        rest //= unsigned(100)
        position -= 2
        out[unsigned(position)] = _DIGIT_PAIRS[pair]
        out[unsigned(position + 1)] = _DIGIT_PAIRS[pair + unsigned(1)]
    if position > at:
        out[unsigned(at)] = unsigned(_ZERO) + rest
    return at + count


@inlined
def write_integer(out: Bytes, at: int, number: int) -> int:
    count = 1
    while count < len(_WHOLE_TENS) and number >= _WHOLE_TENS[unsigned(count)]:
        count += 1
    return _write_digits(out, at, number, count)


@inlined
def write_real(out: Bytes, at: int, value: float, digits: int) -> int:
    """Write a finite number in the style of printf's %g, with up to 12 significant digits."""
    if value == 0:
        out[at] = _ZERO
        return at + 1
    if value < 0:
        out[at] = _MINUS
        at, value = at + 1, -value
    if 1e-4 <= value < 10:
        exponent = -int(value < 1) - int(value < 0.1) - int(value < 0.01) - int(value < 0.001)
    else:
        exponent = math.floor(math.log10(value))
    mantissa = int(_times_ten_to(value, digits - 1 - exponent) + 0.5)
    if mantissa >= _WHOLE_TENS[digits]:
        mantissa, exponent = int(_WHOLE_TENS[digits - 1]), exponent + 1
    is_plain = -4 <= exponent < digits
    whole = exponent + 1 if is_plain else 1
    if whole <= 0:
        for offset in range(5):
            out[unsigned(at + offset)] = _ZERO
        end = _write_digits(out, at + 2 - whole, mantissa, digits)
        whole = 1
    else:
        end = _write_digits(out, at + 1, mantissa, digits)
        for position in range(at, at + whole):
            out[position] = out[position + 1]
    out[unsigned(at + whole)] = _POINT
    while out[unsigned(end - 1)] == _ZERO:
        end -= 1
    end -= int(end == at + whole + 1)
    if is_plain:
        return end
    out[end], out[end + 1] = _LOWER_E, _MINUS if exponent < 0 else _PLUS
    return _write_digits(out, end + 2, abs(exponent), 2 if abs(exponent) < 100 else 3)
