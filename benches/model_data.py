"""Seeded data for each model in models/, and a point at which to compare its gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

Array = Any


@dataclass(frozen=True)
class Parameter:
    """A value is `constrain(free)`, so that a point can be moved without leaving its support."""

    free: Array
    constrain: Callable[[Array], Array]


Problem = tuple[dict[str, Any], dict[str, Parameter]]


def inv_logit(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def softmax(x: Array) -> Array:
    return np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)


def unit_rows(x: Array) -> Array:
    lower = np.tril(x, -1) + np.eye(x.shape[-1])
    return lower / np.linalg.norm(lower, axis=-1, keepdims=True)


def real(rng: Generator, *shape: int) -> Parameter:
    return Parameter(rng.normal(0, 0.3, shape), np.asarray)


def positive(rng: Generator, *shape: int) -> Parameter:
    return Parameter(real(rng, *shape).free, np.exp)


def between(rng: Generator, lower: float, upper: float, *shape: int) -> Parameter:
    return Parameter(real(rng, *shape).free, lambda u: lower + (upper - lower) * inv_logit(u))


def simplex(rng: Generator, *shape: int) -> Parameter:
    return Parameter(real(rng, *shape).free, softmax)


def corr_cholesky(rng: Generator, *shape: int) -> Parameter:
    return Parameter(real(rng, *shape, shape[-1]).free, unit_rows)


def groups(rng: Generator, count: int, rows: int) -> Array:
    """Positions from 0, in order, each of which occurs."""
    return np.sort(np.concatenate([np.arange(count), rng.integers(count, size=rows - count)]))


def categories(rng: Generator, chances: Array) -> Array:
    """A position from 0 for each row of chances."""
    return np.argmax(np.log(chances) + rng.gumbel(size=chances.shape), axis=-1)


def bym2(rng: Generator) -> Problem:
    grid = np.arange(1, 40 * 45 + 1).reshape(40, 45)
    pairs = [(grid[:-1], grid[1:]), (grid[:, :-1], grid[:, 1:]), (grid[:-1, :-1], grid[1:, 1:])]
    edges = sorted(edge for a, b in pairs for edge in zip(a.flat, b.flat, strict=True))
    n, (from_area, to_area) = grid.size, np.array(edges).T
    expected = rng.gamma(4, 2, n)
    cases = rng.poisson(expected * np.exp(0.4 * np.sin(grid.ravel() / 200)))
    data = dict(N=n, E=len(edges), from_area=from_area, to_area=to_area)
    return dict(data, cases=cases, expected=expected, scaling=0.7), dict(
        intercept=real(rng),
        sigma=positive(rng),
        spatial_share=between(rng, 0, 1),
        noise=real(rng, n),
        field=real(rng, n),
    )


def topics(rng: Generator) -> Problem:
    n, v, d, k = 8000, 400, 40, 5
    document = groups(rng, d, n)
    chances = rng.dirichlet(np.ones(k), d) @ rng.dirichlet(np.ones(v), k)
    word = categories(rng, chances[document])
    data = dict(N=n, V=v, D=d, K=k, word=word + 1, document=document + 1)
    return dict(data, topic_prior=np.full(k, 0.8), word_prior=np.full(v, 0.5)), dict(
        topics=simplex(rng, d, k), words=simplex(rng, k, v)
    )


def mixture_loop(rng: Generator) -> Problem:
    n, k = 1500, 5
    y = rng.normal(3 * rng.integers(k, size=n) - 6, 1)
    return dict(N=n, K=k, y=y), dict(
        weight=simplex(rng, k), mu=real(rng, k), sigma=between(rng, 0, 10, k)
    )


def occupancy(rng: Generator) -> Problem:
    species, sites, visits = 50, 20, 12
    occupied = rng.random((30, sites)) < inv_logit(rng.normal(0, 1, (30, 1)))
    counts = rng.binomial(visits * occupied, inv_logit(rng.normal(-1, 1, (30, 1))))
    seen = counts[counts.any(axis=1)]
    return dict(visits=visits, Seen=len(seen), J=sites, S=species, detections=seen), dict(
        available=between(rng, 0, 1),
        centre=real(rng, 2),
        scale=positive(rng, 2),
        rho=between(rng, -1, 1),
        effect=real(rng, species, 2),
    )


def recapture(rng: Generator) -> Problem:
    animals, occasions = 300, 10
    age = np.arange(occasions) - rng.integers(occasions - 1, size=(animals, 1))
    alive = (age > 0) & (age < rng.geometric(0.25, (animals, 1)))
    caught = (age == 0) | (alive & (rng.random(age.shape) < 0.6))
    return dict(I=animals, T=occasions, caught=caught.astype(int)), dict(
        base=real(rng, occasions - 1),
        sigma=positive(rng),
        frailty=real(rng, animals),
        capture=between(rng, 0, 1, occasions),
    )


def item_pairs(rng: Generator) -> Problem:
    items, people = 30, 400
    item, person = np.indices((items, people)).reshape(2, -1)
    gap = rng.normal(size=people)[person] - rng.normal(size=items)[item]
    correct = rng.binomial(1, inv_logit(rng.lognormal(0, 0.3, items)[item] * gap))
    data = dict(N=len(item), I=items, J=people, item=item + 1, person=person + 1, correct=correct)
    return data, dict(
        ability=real(rng, people),
        mu=real(rng, 2),
        tau=positive(rng, 2),
        L=corr_cholesky(rng, 2),
        log_slope=real(rng, items),
        difficulty=real(rng, items),
    )


def varying_slopes(rng: Generator) -> Problem:
    n, j, k = 1000, 100, 4
    group, x = groups(rng, j, n), rng.normal(size=(n, k))
    y = (x * rng.normal(size=(j, k))[group]).sum(axis=1) + rng.standard_t(4, n)
    return dict(N=n, J=j, K=k, group=group + 1, X=x, y=y), dict(
        mu=real(rng, k),
        tau=positive(rng, k),
        L=corr_cholesky(rng, k),
        beta=real(rng, j, k),
        sigma=positive(rng),
    )


def gp_counts(rng: Generator) -> Problem:
    x = np.linspace(-10, 10, 12)
    return dict(N=len(x), x=x, count=rng.poisson(np.exp(2 + np.sin(x / 3)))), dict(
        length=positive(rng), amplitude=positive(rng), z=real(rng, len(x))
    )


def gp_marginal(rng: Generator) -> Problem:
    x = np.sort(rng.uniform(-10, 10, 50))
    return dict(N=len(x), x=x, y=rng.normal(np.sin(x), 0.3)), dict(
        length=positive(rng), amplitude=positive(rng), sigma=positive(rng)
    )


def gp_kronecker(rng: Generator) -> Problem:
    n, m = 30, 20
    x = np.linspace(-10, 10, n)
    y = rng.normal(np.sin(x[:, None] / 2 + rng.normal(size=m)), 0.3)
    return dict(N=n, M=m, x=x, y=y), dict(
        length=positive(rng),
        amplitude=positive(rng),
        L=corr_cholesky(rng, m),
        z=real(rng, n, m),
        sigma=positive(rng),
    )


def gp_basis(rng: Generator) -> Problem:
    n, m, edge = 150, 30, 15
    x, frequency = np.sort(rng.uniform(-10, 10, n)), np.arange(1, m + 1) * np.pi / (2 * edge)
    basis = np.sin(np.outer(x + edge, frequency)) / np.sqrt(edge)
    y = rng.normal(np.sin(x), np.exp(x / 10 - 1))
    return dict(N=n, M=m, basis=basis, frequency=frequency, y=y), dict(
        intercept=real(rng, 2),
        amplitude=positive(rng, 2),
        length=positive(rng, 2),
        z_mean=real(rng, m),
        z_scale=real(rng, m),
    )


def horseshoe(rng: Generator) -> Problem:
    n, d = 70, 1000
    x = rng.normal(size=(n, d))
    return dict(N=n, D=d, X=x, y=rng.binomial(1, inv_logit(2 * x[:, 0] - x[:, 1]))), dict(
        intercept=real(rng),
        z=real(rng, d),
        tau=positive(rng),
        local=positive(rng, d),
        slab=positive(rng),
    )


def loss_curve(rng: Generator) -> Problem:
    size = 10
    cohort, lag = np.nonzero(np.tri(size)[::-1])
    years, premium = np.arange(1.0, size + 1), rng.uniform(1, 3, size)
    loss = premium[cohort] * rng.normal(0.7 * (1 - np.exp(-years[lag] / 2)), 0.03)
    data = dict(N=len(lag), C=size, T=size, cohort=cohort + 1, lag=lag + 1)
    return dict(data, years=years, premium=premium, loss=loss), dict(
        shape=positive(rng),
        scale=positive(rng),
        typical=real(rng),
        spread=positive(rng),
        ratio=positive(rng, size),
        sigma=positive(rng),
    )


def growth(rng: Generator) -> Problem:
    age = np.sort(rng.uniform(1, 30, 30))
    return dict(N=len(age), age=age, size=rng.normal(2.6 - 0.87**age, 0.1)), dict(
        limit=real(rng), gap=real(rng), rate=between(rng, 0.5, 1), precision=positive(rng)
    )


def outbreak(rng: Generator) -> Problem:
    days = np.arange(1, 21)
    cases = rng.poisson(3 + 280 * np.exp(-(((days - 7) / 3) ** 2)))
    return dict(T=len(days), days=days * 1.0, cases=cases, population=760.0), dict(
        contact=between(rng, 1.5, 1.9), recovery=between(rng, 0.4, 0.6), phi=positive(rng)
    )


def plates(rng: Generator) -> Problem:
    n = 24
    sown, (variety, extract) = rng.integers(5, 80, n), rng.integers(2, size=(2, n))
    grown = rng.binomial(sown, inv_logit(rng.normal(extract - 0.5, 0.3)))
    slopes = {name: real(rng) for name in ["a", "b_variety", "b_extract", "b_both"]}
    return dict(N=n, sown=sown, grown=grown, variety=variety, extract=extract), dict(
        slopes, sigma=positive(rng), plate=real(rng, n)
    )


def site_counts(rng: Generator) -> Problem:
    sites, years = 200, 9
    site, year = np.nonzero(rng.random((sites, years)) < 0.9)
    time = np.linspace(-1, 1, years)
    count = rng.poisson(np.exp(rng.normal(2, 1, sites)[site] + 0.3 * time[year]))
    data = dict(N=len(site), S=sites, T=years, site=site + 1, year=year + 1)
    return dict(data, time=time, count=count), dict(
        mu=real(rng),
        trend=between(rng, -10, 10, 3),
        sd_site=between(rng, 0, 5),
        sd_year=between(rng, 0, 5),
        by_site=real(rng, sites),
        by_year=real(rng, years),
    )


def graded(rng: Generator) -> Problem:
    people, items, most = 20, 30, 4
    levels, slope = rng.integers(2, most + 2, items), rng.uniform(0.5, 2, items)
    threshold = rng.normal(-2, 1, (items, 1)) + np.arange(most)
    latent = rng.normal(0, 2, (people, 1)) + rng.logistic(size=(people, items)) / slope
    grade = np.minimum(1 + (latent[..., None] > threshold).sum(axis=-1), levels)
    data = dict(P=people, I=items, L=most, grade=grade * (rng.random(grade.shape) < 0.9))
    return dict(data, levels=levels, slope=slope, threshold=threshold), dict(
        ability=real(rng, people)
    )


def rasch(rng: Generator) -> Problem:
    items, people = 5, 1000
    correct = rng.binomial(1, inv_logit(rng.normal(size=people) - rng.normal(size=(items, 1))))
    return dict(I=items, P=people, correct=correct), dict(
        difficulty=real(rng, items), ability=real(rng, people), spread=positive(rng)
    )


def arma(rng: Generator) -> Problem:
    y = np.convolve(rng.normal(size=220), 0.7 ** np.arange(21), "valid")
    return dict(T=len(y), y=y), dict(
        mu=real(rng), phi=real(rng), theta=between(rng, -1, 1), sigma=positive(rng)
    )


def volatility(rng: Generator) -> Problem:
    h = np.convolve(rng.normal(0, 0.3, 550), 0.9 ** np.arange(51), "valid")
    return dict(T=len(h), y=rng.normal(0, np.exp(h / 2))), dict(
        mu=real(rng), phi=between(rng, -1, 1), sigma=positive(rng), shock=real(rng, len(h))
    )


def choices(rng: Generator) -> Problem:
    n, d, k = 1000, 8, 5
    x = rng.normal(size=(n, d))
    choice = categories(rng, softmax(x @ rng.normal(0, 0.5, (d, k))))
    return dict(N=n, D=d, K=k, X=x, choice=choice + 1), dict(
        intercept=real(rng, k), beta=real(rng, d, k)
    )


def survival(rng: Generator) -> Problem:
    n, k = 800, 5
    x = rng.normal(size=(n, k))
    life, end = rng.weibull(1.3, n) * np.exp(x @ rng.normal(0, 0.3, k)), rng.uniform(0.5, 3, n)
    return dict(N=n, K=k, X=x, time=np.minimum(life, end), died=(life < end).astype(int)), dict(
        shape=positive(rng), intercept=real(rng), beta=real(rng, k)
    )


def input_hmm(rng: Generator) -> Problem:
    t, m, k = 400, 4, 3
    u = rng.normal(size=(t, m))
    state = np.repeat(rng.integers(k, size=t // 5), 5)
    y = rng.normal((u * rng.normal(size=(k, m))[state]).sum(axis=1), 0.5)
    return dict(T=t, M=m, K=k, u=u, y=y), dict(
        start=simplex(rng, k),
        stay=real(rng, k),
        w=real(rng, k, m),
        b=real(rng, k, m),
        sigma=positive(rng, k),
    )


def factors(rng: Generator) -> Problem:
    n, p, f = 300, 10, 3
    y = rng.normal(rng.normal(size=(n, f)) @ rng.normal(size=(f, p)), 0.5)
    return dict(N=n, P=p, F=f, y=y), dict(
        mu=real(rng, p), loading=real(rng, p, f), noise=positive(rng, p)
    )


def raters(rng: Generator) -> Problem:
    items, j, k = 300, 6, 4
    confusion = softmax(rng.normal(2 * np.eye(k), 0.5, (j, k, k)))
    label = categories(rng, confusion[:, rng.integers(k, size=items)]).T
    return dict(I=items, J=j, K=k, label=label + 1), dict(
        share=simplex(rng, k), confusion=simplex(rng, j, k, k)
    )


def abundance(rng: Generator) -> Problem:
    sites, visits = 60, 3
    cover = rng.normal(size=sites)
    present = rng.poisson(np.exp(1.5 + 0.4 * cover))
    count = rng.binomial(present[:, None], 0.5, (sites, visits))
    return dict(S=sites, V=visits, most=40, count=count, cover=cover), dict(
        a=real(rng), b=real(rng), detect=between(rng, 0, 1)
    )


def ratings(rng: Generator) -> Problem:
    n, j = 1000, 50
    subject, x = groups(rng, j, n), rng.normal(size=n)
    latent = rng.logistic(rng.normal(size=j)[subject] + rng.normal(1, 0.3, j)[subject] * x)
    rating = 1 + np.searchsorted([-2, -0.5, 0.5, 2], latent)
    return dict(N=n, J=j, subject=subject + 1, x=x, rating=rating), dict(
        cuts=Parameter(real(rng, 4).free, lambda u: np.cumsum(np.exp(u)) - 2.5),
        slope=real(rng),
        tau=positive(rng, 2),
        L=corr_cholesky(rng, 2),
        z=real(rng, 2, j),
    )


def clusters(rng: Generator) -> Problem:
    n, d, k = 300, 3, 3
    y = rng.normal(rng.normal(0, 3, (k, d))[rng.integers(k, size=n)])
    return dict(N=n, D=d, K=k, y=y), dict(
        weight=simplex(rng, k),
        mu=real(rng, k, d),
        scale=positive(rng, k, d),
        L=corr_cholesky(rng, k, d),
    )


def studies(rng: Generator) -> Problem:
    n = 60
    errors = rng.uniform(0.1, 0.5, (n, 2))
    within = errors[:, :, None] * errors[:, None, :] * [[1, 0.3], [0.3, 1]]
    return dict(N=n, estimate=rng.normal([0.5, -0.2], 0.4 + errors), within=within), dict(
        mu=real(rng, 2), tau=positive(rng, 2), rho=between(rng, -1, 1)
    )


PROBLEMS: dict[str, Callable[[Generator], Problem]] = {
    problem.__name__: problem
    for problem in [
        abundance,
        arma,
        bym2,
        choices,
        clusters,
        factors,
        gp_basis,
        gp_counts,
        gp_kronecker,
        gp_marginal,
        graded,
        growth,
        horseshoe,
        input_hmm,
        item_pairs,
        loss_curve,
        mixture_loop,
        occupancy,
        outbreak,
        plates,
        rasch,
        raters,
        ratings,
        recapture,
        site_counts,
        studies,
        survival,
        topics,
        varying_slopes,
        volatility,
    ]
}
