#!/usr/bin/env python3
"""Fits the approximations of `expand-math`, and prints their header. It needs mpmath.

    tools/fit_math.py | clang-format-19 > passes/legalize/math/coefficients.h

The short forms on f32 minimise the largest relative error by reweighted least squares (Lawson's
method). Their coefficients are rounded one at a time, so that the later ones make up for the
earlier. The others are Chebyshev interpolants, computed to 60 digits, of the least degree that
leaves an error well below the type's last place.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from mpmath import mp
from numpy.typing import NDArray

Array = NDArray[np.float64]

SAMPLES = 2000
ROUNDS = 300
# Beyond these squares of the argument, the function is within two units in the last place of 1.
TANH_LIMIT = 69.0
ERF_LIMIT = 14.5
ALLOWED = {"f32": 2.0**-25, "f64": 2.0**-54}


@dataclass
class Problem:
    """Asks for P(u) / Q(u) near `wanted`, where Q(0) = 1 and P starts with `leading`."""

    u: Array
    wanted: Array
    numerator_degree: int
    denominator_degree: int = 0
    leading: tuple[float, ...] = ()


def nodes(low: float, high: float) -> Array:
    """Points that crowd at the ends of the interval, as the error's peaks do."""
    angles = (np.arange(SAMPLES) + 0.5) * math.pi / SAMPLES
    return np.asarray(low + (high - low) * (1 - np.cos(angles)) / 2)


def split(problem: Problem, coefficients: Array) -> tuple[Array, Array]:
    length = problem.numerator_degree + 1
    return coefficients[:length], np.concatenate([[1.0], coefficients[length:]])


def evaluate(problem: Problem, coefficients: Array) -> tuple[Array, Array]:
    """The relative error and the denominator at each point."""
    above, below = (
        np.polyval(polynomial[::-1], problem.u) for polynomial in split(problem, coefficients)
    )
    return np.abs(above / below / problem.wanted - 1), np.asarray(below)


def solve(problem: Problem, fixed: list[float]) -> Array:
    """The best coefficients that start with `fixed`."""
    u, wanted = problem.u, problem.wanted
    columns = [u**k / wanted for k in range(problem.numerator_degree + 1)]
    columns += [-(u**k) for k in range(1, problem.denominator_degree + 1)]
    matrix = np.stack(columns, axis=1)
    rest = 1 - matrix[:, : len(fixed)] @ np.array(fixed)
    free = matrix[:, len(fixed) :]
    weights, denominator = np.ones(SAMPLES), np.ones(SAMPLES)
    for _ in range(ROUNDS):
        rows = np.sqrt(weights) / denominator
        weighted = free * rows[:, None]
        norms = np.linalg.norm(weighted, axis=0)
        solution = np.linalg.lstsq(weighted / norms, rest * rows, rcond=None)[0] / norms
        coefficients = np.concatenate([fixed, solution])
        error, denominator = evaluate(problem, coefficients)
        weights *= error + 1e-16
        weights /= weights.max()
    return coefficients


def print_fit(name: str, meaning: str, problem: Problem) -> None:
    fixed = list(problem.leading)
    while len(fixed) <= problem.numerator_degree + problem.denominator_degree:
        fixed.append(float(np.float32(solve(problem, fixed)[len(fixed)])))
    error = evaluate(problem, np.array(fixed))[0].max()
    print(f"\n/// {meaning}, within {error:.1e}.")
    for letter, polynomial in zip("pq", split(problem, np.array(fixed)), strict=True):
        if len(polynomial) > 1:
            values = ", ".join(f"{value:.9g}" for value in polynomial)
            print(f"static const double {name}_{letter}[] = {{{values}}};")


def print_array(name: str, values: list[Any]) -> None:
    print(f"static const double {name}[] = {{{', '.join(repr(float(v)) for v in values)}}};")


def print_interpolants(
    name: str,
    meaning: str,
    p: Callable[[Any], Any],
    ends: tuple[Any, Any],
    effect: float,
    types: tuple[str, ...] = ("f32", "f64"),
) -> None:
    """An error in `p` comes out in the function's value, relatively, times `effect` at most."""
    print(f"\n/// {meaning}.")
    for kind in types:
        for length in count(2):
            coefficients, error = mp.chebyfit(p, ends, length, error=True)
            if error * effect < ALLOWED[kind]:
                break
        print_array(f"{name}_{kind}", coefficients[::-1])


def split_constant(value: Any, bits: int, parts: int) -> list[Any]:
    """All parts but the last have so few bits that a whole number times them is exact."""
    if parts == 1:
        return [value]
    unit = mp.ldexp(1, mp.frexp(value)[1] - bits)
    head = mp.floor(value / unit) * unit
    return [head, *split_constant(value - head, bits, parts - 1)]


def print_general_forms() -> None:
    head, tail = split_constant(mp.log(2), 32, 2)
    print(f"\n#define LN2_HEAD {float(head).hex()}\n#define LN2_TAIL {float(tail).hex()}\n")
    print_array("half_pi_f32", split_constant(mp.pi / 2, 29, 2))
    print_array("half_pi_f64", split_constant(mp.pi / 2, 29, 4))

    def expm1(r: Any) -> Any:
        return mp.hyp1f1(1, 3, r) / 2

    def odd(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    def cos(z: Any) -> Any:
        return (mp.cos(mp.sqrt(z)) - 1) / z

    def log(z: Any) -> Any:
        return 2 * odd(mp.atanh)(z)

    def erf(z: Any) -> Any:
        return z * odd(mp.erf)(z)

    def erfc(t: Any) -> Any:
        x = 3 * (1 + t) / (1 - t)
        return mp.erfc(x) * mp.exp(x * x)

    tiny = mp.mpf("1e-25")
    angles, wide = (tiny, (mp.pi / 4) ** 2), ("f64",)
    fit = print_interpolants
    fit("expm1", "exp(r) = 1 + r + r^2 p(r) for |r| <= log(2) / 2", expm1, (-0.35, 0.35), 0.35)
    fit("sin", "sin(x) = x + x^3 p(x^2) for |x| <= pi / 4", odd(mp.sin), angles, 0.7)
    fit("cos", "cos(x) = 1 + x^2 p(x^2) for |x| <= pi / 4", cos, angles, 0.9)
    fit("asin", "asin(x) = x + x^3 p(x^2) for |x| <= 1/2", odd(mp.asin), (tiny, 0.25), 0.5)
    fit("atan", "atan(x) = x + x^3 p(x^2) for |x| <= 1", odd(mp.atan), (tiny, 1), 1.3)
    fit("log", "2 atanh(s) = 2s + s^3 p(s^2) for |s| <= 0.172", log, (tiny, 0.0295), 0.3, wide)
    fit("erf", "erf(x) = x + x p(x^2) for |x| <= 1", erf, (tiny, 1), 1.2, wide)
    meaning = "erfc(x) = exp(-x^2) p((x - 3) / (x + 3)) for x from 1 to 6"
    fit("erfc", meaning, erfc, (-0.5, 0.34), 0.4, wide)


def print_short_forms() -> None:
    print(f"#define TANH_LIMIT {TANH_LIMIT}\n#define ERF_LIMIT {ERF_LIMIT}")

    r = nodes(-math.log(2) / 2, math.log(2) / 2)
    print_fit("exp", "exp(r) = p(r) for |r| <= log(2) / 2", Problem(r, np.exp(r), 5, 0, (1,)))

    f = nodes(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    meaning = "log(1 + f) = f p(f) for 1 + f between the roots of 1/2 and 2"
    print_fit("log", meaning, Problem(f, np.log1p(f) / f, 8, 0, (1,)))

    x = np.sqrt(nodes(0, TANH_LIMIT))
    meaning = "tanh(x) = x p(x^2) / q(x^2) for x^2 <= TANH_LIMIT"
    print_fit("tanh", meaning, Problem(x * x, np.tanh(x) / x, 4, 4, (1,)))

    x = np.sqrt(nodes(0, ERF_LIMIT))
    meaning = "erf(x) = x p(x^2 - ERF_LIMIT / 2) for x^2 <= ERF_LIMIT"
    print_fit("erf", meaning, Problem(x * x - ERF_LIMIT / 2, np.vectorize(math.erf)(x) / x, 14))

    x = np.sqrt(nodes(0, (math.pi / 2) ** 2))
    print_fit(
        "sin", "sin(x) = x p(x^2) for |x| <= pi / 2", Problem(x * x, np.sin(x) / x, 5, 0, (1,))
    )


def main() -> None:
    mp.dps = 60
    print("// Written by tools/fit_math.py. Coefficients start with the constant one, and errors")
    print("// are relative, in exact arithmetic.\n#pragma once\n")
    print_short_forms()
    print_general_forms()


if __name__ == "__main__":
    main()
