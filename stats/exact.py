"""Exact one-sided tests that a candidate is worse, for counts too small for an interval."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

ONE_SIDED = 0.025

Stratum = tuple[int, int, int, int]  # the baseline's passes and fails, then the candidate's


def sign_test(gains: int, losses: int) -> float:
    """The chance of this many losses or more, if each change is the toss of a coin."""
    from scipy.special import bdtr  # scipy takes 0.3 s to import

    return float(bdtr(gains, gains + losses, 0.5)) if losses else 1.0


def stratified_test(strata: Iterable[Stratum]) -> float:
    """The chance of so few passes for the candidate, if in each stratum the sides are alike.

    Its passes in a stratum are then hypergeometric. Their sum is found by Fourier transform,
    in which strata of one shape are a power, so the time is nearly linear.
    """
    shapes: Counter[tuple[int, int, int]] = Counter()
    seen = 0
    for passes_before, fails_before, passes, fails in strata:
        shapes[passes_before + passes, fails_before + fails, passes + fails] += 1
        seen += passes
    most = sum(tries * count for (*_, tries), count in shapes.items())
    size = 2 ** (most + 1).bit_length()
    spectrum = np.ones(size // 2 + 1, dtype=complex)
    for (passes, fails, tries), count in shapes.items():
        ways = (math.comb(passes, k) * math.comb(fails, tries - k) for k in range(tries + 1))
        chances = [each / math.comb(passes + fails, tries) for each in ways]
        spectrum *= np.fft.rfft(chances, size) ** count
    return min(max(round(float(np.fft.irfft(spectrum, size)[: seen + 1].sum()), 10), 0.0), 1.0)


def has_collapsed(before: Iterable[float], after: Iterable[float]) -> bool:
    """Whether at most a quarter of the baseline's score is left, and chance does not explain it."""
    x, y = np.asarray(before), np.asarray(after)
    gains, losses = int((y > x).sum()), int((y < x).sum())
    is_possible = y.sum() <= x.sum() / 4 and 0.5**losses < ONE_SIDED
    return bool(is_possible) and sign_test(gains, losses) < ONE_SIDED
