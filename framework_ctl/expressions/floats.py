"""Float operations that give infinity or NaN, as in Go, where Python raises."""

import math


def divide(left: float, right: float) -> float:
    if right:
        return float(left) / float(right)
    return left * math.copysign(math.inf, right)


def remainder(left: float, right: float) -> float:
    return math.fmod(left, right) if right and math.isfinite(left) else math.nan


def power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -math.inf if base < 0 and exponent % 2 == 1 else math.inf
    except ValueError:
        return math.nan if base else math.inf
