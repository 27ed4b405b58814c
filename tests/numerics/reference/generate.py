"""Prints `table.txt`. It needs mpmath (gmpy2 makes it quicker):

    python tests/numerics/reference/generate.py > tests/numerics/reference/table.txt

A heading is `> FORMALS | EXPRESSION`. Each row under it has the arguments, the value, and the
derivative in each real argument; `nan` marks a derivative that does not exist.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import exact
import points
from exact import Formula, Real
from mpmath import mp
from points import Point

LONGEST_BETA_BINOMIAL = 10**6


@dataclass(frozen=True)
class Section:
    formals: list[str]
    expression: str
    formula: Formula
    points: Sequence[Point]


def in_domain(formal: str, value: Real) -> bool:
    """A small step may leave the domain, where a formula can still give a number."""
    low, high = {"p": (0, 1), "rate": (0, mp.inf), "kappa": (0, mp.inf)}.get(
        formal, (-mp.inf, mp.inf)
    )
    return bool(low <= value <= high)


def derivative(section: Section, at: list[Real], index: int) -> Real:
    """A central difference, or a one-sided one on the edge of the domain."""
    x = at[index]

    def slope(back: Real, forward: Real) -> Real:
        ends = [x - back, x + forward]
        if not all(in_domain(section.formals[index], end) for end in ends):
            return mp.nan
        low, high = (section.formula(*at[:index], end, *at[index + 1 :]) for end in ends)
        real = all(isinstance(v, mp.mpf) and mp.isfinite(v) for v in (low, high))
        return (high - low) / (back + forward) if real else mp.nan

    if mp.isinf(x):
        return mp.nan
    step = mp.mpf(1e-30) * (abs(x) or 1)
    for back, forward in [(step, step), (0, step), (step, 0)]:
        near = slope(back, forward)
        if mp.isnan(near):
            continue
        if x != 0 and back == forward:
            return near
        # On an edge, a slope that shrinks with the step is 0 and one that grows is infinite.
        far = slope(2 * back, 2 * forward)
        return (
            near
            if mp.almosteq(near, far, 1e-15, 0)
            else mp.zero
            if abs(near) < abs(far)
            else mp.nan
        )
    return mp.nan


def row(section: Section, point: Point) -> list[float]:
    """The value and the derivatives."""
    at = [mp.mpf(v) for v in point]
    value = section.formula(*at)
    reals = [i for i, formal in enumerate(section.formals) if not formal.endswith("#")]
    return [
        float(value),
        *(float(derivative(section, at, i) if mp.isfinite(value) else mp.nan) for i in reals),
    ]


def log_tail(distribution: exact.Distribution, upper: bool) -> Formula:
    def formula(*arguments: Real) -> Real:
        assert distribution.tails is not None
        tails = distribution.tails(*arguments)
        wanted, other = tails[upper], tails[not upper]
        return mp.log1p(-other) if abs(other) < 0.5 else mp.log(wanted)

    return formula


def has_tails(name: str, point: Point) -> bool:
    """Whether the value is inside the support, with mass on both sides of it."""
    x = point[0]
    if name.startswith("bernoulli"):
        return x == 0
    if "binomial" in name and not name.startswith("neg_"):
        return x < point[1] and (name != "beta_binomial" or point[1] <= LONGEST_BETA_BINOMIAL)
    match name:
        case "uniform":
            return point[1] < x < point[2]
        case "pareto":
            return x > point[1]
        case "beta":
            return 0 < x < 1
    formals = exact.DISTRIBUTIONS[name].formals.split()
    return x > 0 or "x#" in formals or "mu" in formals


def distribution_sections(name: str, chosen: Sequence[Point]) -> Iterator[Section]:
    distribution = exact.DISTRIBUTIONS[name]
    formals = distribution.formals.split()
    call = f"{name}({', '.join(formal.rstrip('#') for formal in formals[1:])})"
    yield Section(formals, f"logpdf({call}, x)", distribution.log_density, chosen)
    if distribution.tails is not None:
        inside = [point for point in chosen if has_tails(name, point)]
        yield Section(formals, f"log_cdf({call}, x)", log_tail(distribution, False), inside)
        yield Section(formals, f"log_ccdf({call}, x)", log_tail(distribution, True), inside)


def sections() -> Iterator[Section]:
    for name, formula in exact.FUNCTIONS.items():
        chosen = points.FUNCTIONS[name]
        formals = ["x", "y"][: len(chosen[0])]
        yield Section(formals, f"{name}({', '.join(formals)})", formula, chosen)
    for name in exact.DISTRIBUTIONS:
        yield from distribution_sections(name, points.DISTRIBUTIONS[name])


def main() -> None:
    for section in sections():
        print(">", *section.formals, "|", section.expression)
        for point in section.points:
            print(*point, *(f"{number:.15g}" for number in row(section, point)))


if __name__ == "__main__":
    main()
