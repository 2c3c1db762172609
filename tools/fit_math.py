#!/usr/bin/env python3
"""Fits the f32 approximations of `expand-math`, and prints their header.

    tools/fit_math.py | clang-format-19 > passes/legalize/coefficients.h

Each fit minimises the largest relative error by reweighted least squares (Lawson's method). The
coefficients are rounded to f32 one at a time, so that the later ones make up for the earlier.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

SAMPLES = 2000
ROUNDS = 300
# Beyond these squares of the argument, the function is within two units in the last place of 1.
TANH_LIMIT = 69.0
ERF_LIMIT = 14.5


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
    count = problem.numerator_degree + 1
    return coefficients[:count], np.concatenate([[1.0], coefficients[count:]])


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


def main() -> None:
    print("// Written by tools/fit_math.py. Coefficients start with the constant one, and errors")
    print("// are relative, in exact arithmetic.\n#pragma once\n")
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


if __name__ == "__main__":
    main()
