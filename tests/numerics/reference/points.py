"""Where the library is compared with its definitions: ordinary arguments, both sides of each
switch between methods, far tails, huge and tiny shapes, and the edges of the domain."""

from collections.abc import Sequence
from math import inf, log, sqrt

Point = tuple[float, ...]

ALMOST_ONE = 1 - 2**-40


def each(*values: float) -> list[Point]:
    return [(v,) for v in values]


def both_signs(*values: float) -> list[Point]:
    return each(*values, *(-v for v in values if v != 0))


def located(*scores: float) -> list[Point]:
    scaled = [(0.3, -1.2, 2.5), (1e-200, 3e-200, 5e-201), (4e200, 1e200, 2e200), (1.5, 1.5, 0.7)]
    return [*scaled, *((z, 0, 1) for (z,) in both_signs(*scores))]


def around(mean: float, sd: float, *scores: float) -> list[float]:
    return [float(f"{mean + z * sd:.12g}") for z in scores]


LOGISTIC = both_signs(0, 1e-20, 0.37, 5, 40, 700, 1e5, inf)
STEPS = both_signs(0.3, 0.49999999999999994, 1.7, 1e15 + 0.25)
PAIRS: list[Point] = [(7.5, 2.25), (-3, 0.5), (0.5, -3), (-1, -2), (1e100, 1e-100), (1e-9, 2e-9)]

FUNCTIONS: dict[str, Sequence[Point]] = {
    "exp": both_signs(0, 1e-20, 0.37, 30, 700, inf),
    "expm1": both_signs(0, 1e-300, 1e-9, 0.37, 50, 700),
    "log": each(0, 1e-300, 0.37, ALMOST_ONE, 1, 20, 1e300, inf),
    "log1p": each(-1, -ALMOST_ONE, -0.37, -1e-20, 0, 1e-300, 0.37, 1e300),
    "log2": each(0, 1e-300, 0.125, 0.37, ALMOST_ONE, 1, 8, 1e300),
    "log10": each(0, 1e-300, 0.001, 0.37, ALMOST_ONE, 1, 1000, 3e300),
    "sqrt": each(0, 1e-300, 0.37, 1e300),
    "square": both_signs(0, 0.37, 1e150),
    "abs": both_signs(0, 1e-300, 0.37, 1e300),
    "sign": STEPS,
    "floor": STEPS,
    "ceil": STEPS,
    "round": STEPS,
    "sin": both_signs(0, 1e-20, 0.37, 3.141592653589793, 100, 1e15),
    "cos": both_signs(0, 1e-20, 0.37, 1.5707963267948966, 100, 1e15),
    "tan": both_signs(0, 1e-20, 0.37, 1.57, 100),
    "asin": both_signs(0, 1e-20, 0.37, 0.999999993, ALMOST_ONE),
    "acos": both_signs(0, 1e-20, 0.37, 0.999999993, ALMOST_ONE),
    "atan": both_signs(0, 1e-20, 0.37, 50, 1e100),
    "atan2": [*PAIRS, (0, 1), (1, 0), (3e200, 4e200), (3e-200, -4e-200)],
    "sinh": both_signs(0, 1e-20, 0.37, 30, 700),
    "cosh": both_signs(0, 1e-20, 0.37, 30, 700),
    "tanh": both_signs(0, 1e-20, 0.37, 10, 25, 300, 800),
    "erf": both_signs(0, 1e-20, 0.37, 2, 6, 25),
    "erfc": both_signs(0, 1e-20, 0.37, 2, 6, 25),
    "lgamma": each(
        1e-300, 1e-9, 0.37, 1, 1.0001, 2, 9.9, 170.5, 1e15, 1e300, -1e-9, -0.5, -2.3, -100.001
    ),
    "digamma": each(
        1e-100,
        1e-9,
        0.37,
        1,
        1.46,
        2,
        9.9,
        170.5,
        1e15,
        1e300,
        -1e-9,
        -0.5,
        -2.3,
        -100.001,
        -1e9 - 0.25,
    ),
    "lbeta": [
        (7.5, 2.25),
        (1, 1),
        (3, 3),
        (1e-300, 2),
        (1e-9, 1e-12),
        (0.5, 9.9),
        (0.5, 10.1),
        (1e15, 1),
        (1e15, 1e15),
    ]
    + [(3, 1e300), (1e-9, 50), (1e-12, 3), (2e5, 3e9)],
    "lchoose": [
        (7.5, 2.25),
        (10, 5),
        (10, 0),
        (10, 10),
        (0, 0),
        (5, 7),
        (5, -1),
        (1e15, 3),
        (1e15, 1e15 - 3),
    ]
    + [(1e15, 4e14), (1e300, 2), (10, 1e-12), (3, -0.5), (3, 3.5), (0.5, 3), (-0.5, -0.25)],
    "logit": each(0, 1e-300, 0.2, 0.37, 0.5, 0.5 + 1e-12, 0.9, ALMOST_ONE, 1),
    "inv_logit": LOGISTIC,
    "log_inv_logit": LOGISTIC,
    "log1p_exp": LOGISTIC,
    "log1m_exp": each(0, -1e-300, -1e-9, -0.37, -0.71, -40, -700, -1e5, -inf),
    "log_add_exp": [
        *PAIRS[:4],
        (2, 2),
        (0, -600),
        (1000, 1001),
        (-1000, -1001),
        (3, -inf),
        (-inf, 3),
        (-inf, -inf),
    ],
    "log_diff_exp": [
        (7.5, 2.25),
        (2, 2),
        (2, 2 - 1e-12),
        (0, -600),
        (1001, 1000),
        (-1000, -1001),
        (3, -inf),
    ]
    + [(-inf, -inf)],
    "normal_cdf": both_signs(0, 1e-20, 0.37, 3, 9, 37, inf),
    "normal_quantile": each(
        0, 1e-300, 1e-190, 1e-20, 1e-3, 0.249, 0.251, 0.37, 0.5, 0.5 + 1e-12, 0.975, ALMOST_ONE, 1
    ),
    "min": [*PAIRS, (inf, 2)],
    "max": [*PAIRS, (-inf, 2)],
}

GAMMA: list[Point] = [
    *((z, a) for a in (1e-12, 0.3, 1, 3) for z in (1e-200, 0.5, 1.99, 2.01, 9, 800)),
    *((z, 200) for z in (1e-5, 30, 199, 200, 220, 1e4)),
    *((z, a) for a in (5000, 1e8) for z in around(a, sqrt(a), -40, -1, 0, 6)),
    (1e300, 2.5),
    (3e15, 1e15),
]
BETA: list[Point] = [
    *(
        (x, a, b)
        for a, b in [
            (2.5, 1.7),
            (1, 19),
            (0.5, 0.5),
            (1e-10, 3),
            (40, 1e-10),
            (1e-9, 1e-7),
            (30, 70),
        ]
        for x in (1e-200, 0.05, 0.3, 0.5, 0.865169, ALMOST_ONE)
    ),
    *((x / 1e12, 3, 1e12) for x in (0.1, 2.5, 4, 900)),
    *((x, 4e3, 6e3) for x in (0.01, 0.399, 0.45)),
    *((x, 1e9, 3e9) for x in around(0.25, 7e-6, -40, -1, 0.1, 6)),
    (0.999999, 5e6, 0.5),
]
STUDENT_T: list[Point] = [
    *((z, nu) for nu in (1e-3, 1, 4, 30) for z in (1e-9, 0.6, 2.5, 50, 1e200)),
    *((z, nu) for nu in (1e4, 1e9, 1e20) for z in (0.6, 2.5, 50)),
]
BINOMIAL: list[Point] = [
    *((x, 11, p) for x in (0, 3, 10, 11) for p in (1e-200, 0.3, 0.5, ALMOST_ONE)),
    *((x, 1000, 0.3) for x in (5, 290, 301, 900)),
    *((x, 10**10, 0.25) for x in (2499900000, 2500030000, 2502000000, 10**9)),
    *((x, 10**15, 3e-15) for x in (0, 2, 40)),
    (4096, 10000, 0.41),
    (4097, 10000, 0.41),
    (0, 0, 0.3),
]
POISSON: list[Point] = [
    *((x, rate) for x in (0, 1, 3, 40) for rate in (1e-200, 0.2, 2.5, 45, 1e4)),
    *((x, 4100) for x in (4096, 4097, 50000)),
    *((x, 1e9) for x in (10**8, 999990000, 1000020000, 1000200000)),
    (10**15, 1e-3),
]
NEG_BINOMIAL: list[Point] = [
    *(
        (x, mu, phi)
        for x in (0, 3, 181)
        for mu, phi in [(2.5, 1.7), (13, 1e5), (54.6, 6e16), (1e-200, 2), (5, 1e-9)]
    ),
    *((x, 1e9, phi) for x in (7, 999930000, 3 * 10**9) for phi in (0.5, 40, 1e10)),
    (4096, 4000, 12),
    (4097, 4000, 12),
    (2, 1e200, 3),
]

DISTRIBUTIONS: dict[str, Sequence[Point]] = {
    "normal": located(1e-20, 1, 6, 29.9, 30.1, 40, 1e5, 1e20),
    "student_t": [(0.3, 3.5, -1.2, 2.5), (1.5, 3.5, 1.5, 0.7), (0, 1e9, 0, 1)]
    + [(z * (-1) ** i, nu, 0, 1) for i, (z, nu) in enumerate(STUDENT_T)],
    "cauchy": located(1e-20, 1, 50, 1e17, 1e200),
    "laplace": located(1e-20, 1, 40, 800),
    "logistic": located(1e-3, 1, 40, 700, 1e5),
    "gumbel": located(1e-3, 1, 6, 39, 41, 700) + [(1e5, 0, 1)],
    "skew_normal": [
        (0.3, -1.2, 2.5, 1.5),
        (40, 0, 1, 0.5),
        (-40, 0, 1, 2),
        (1e-4, 0, 1, 1e4),
        (-1e-3, 0, 1, 1e4),
    ]
    + [(z, 0, 1, alpha) for alpha in (0, 0.3, -2, 12) for z in (-6, -0.69, 0, 1e-6, 0.71, 4)],
    "half_normal": [(0.3, 2.5), (0, 2), *((z, 1) for z in (1e-200, 1e-9, 0.69, 0.71, 6, 40, 1e20))],
    "half_cauchy": [(0.3, 2.5), (0, 2), *((z, 1) for z in (1e-200, 1e-9, 1, 7, 1e17, 1e200))],
    "half_student_t": [
        (0.3, 3, 2.5),
        (0, 3, 2),
        (1e-200, 3, 1),
        *((z, nu, 1) for z, nu in STUDENT_T[5:]),
    ],
    "lognormal": [
        (0.3, -0.4, 2.5),
        *((x, 0, 1) for x in (1e-300, 1e-5, 1, 20, 1e17, 1e300)),
        (5, 1.6, 1e-3),
    ],
    "exponential": [
        (0.3, 2.5),
        (0, 2),
        (1e-200, 1e-200),
        (1e-20, 1),
        (0.5, 1),
        (40, 1),
        (700, 1),
        (1e100, 1e100),
    ],
    "gamma": [
        (0.3, 2.5, 1.7),
        (0, 1, 2),
        (0, 3, 2),
        (1e-200, 2, 1e-200),
        *((z, a, 1) for z, a in GAMMA),
    ],
    "inv_gamma": [(0.3, 2.5, 1.7), (1e200, 2, 1e-200), *((1, a, z) for z, a in GAMMA[::3])],
    "chi_square": [(0.3, 2.5), (0, 2), *((2 * z, 2 * a) for z, a in GAMMA[1::3])],
    "weibull": [(0.3, 2.5, 1.7), (0, 1, 2), (0, 3, 2), (1.001, 1000, 1), (1e200, 0.01, 1e-200)]
    + [(x, shape, 1) for shape in (0.01, 1, 3) for x in (1e-200, 1e-6, 1, 8, 1e50)],
    "pareto": [
        (3.3, 2.5, 1.7),
        (2.5, 2.5, 1.7),
        (2.5 + 1e-12, 2.5, 3),
        (1e200, 1e-200, 0.5),
        (7, 1, 1e-12),
    ]
    + [(1.001, 1, 1e5), (1e30, 1, 4)],
    "uniform": [
        (0.3, -2.5, 1.7),
        (1e-200, 0, 1),
        (-1e-200, -1, 0),
        (ALMOST_ONE, 0, 1),
        (0, 0, 2),
        (2, 0, 2),
    ],
    "beta": [*BETA, (0, 1, 8), (1, 8, 1), (0, 2, 2)],
    "von_mises": [(0.3, -1.2, 2.5), (100, 0, 1), (1e-6, 0, 1e12), (1e-100, 0, 1e200)]
    + [(x, 0, kappa) for kappa in (0, 1e-9, 1, 19.9, 20.1, 800) for x in (0.1, 3)],
    "bernoulli": [(x, p) for x in (0, 1) for p in (0, 1e-200, 0.3, ALMOST_ONE, 1)],
    "bernoulli_logit": [(x, *eta) for x in (0, 1) for eta in LOGISTIC],
    "binomial": [
        *BINOMIAL,
        *((x, n, p) for x, n in [(0, 5), (4, 5), (2, 5), (5, 5), (0, 1), (1, 1)] for p in (0, 1)),
    ],
    "binomial_logit": [(x, n, round(log(p / (1 - p)), 9)) for x, n, p in BINOMIAL]
    + [(x, 5, eta) for x in (0, 2, 5) for eta in (-inf, -1000, 1000, inf)],
    "beta_binomial": [
        *(
            (x, 11, a, b)
            for x in (0, 3, 10, 11)
            for a, b in [(2.5, 1.7), (1, 1), (1e-9, 3), (50, 1e-9), (1e9, 2e9)]
        ),
        *((x, 1000, a, b) for x in (5, 500) for a, b in [(0.5, 4), (300, 200), (5e18, 5e18)]),
        *((x, 5000, a, b) for x in (0, 1700, 5000) for a, b in [(0.5, 4), (1e7, 2e7)]),
        *((x, 10**12, a, b) for x in (3, 333332000000) for a, b in [(0.5, 4), (1e14, 2e14)]),
        (0, 0, 2, 3),
    ],
    "poisson": [*POISSON, (0, 0), (1, 0), (3, 0)],
    "poisson_log": [(x, round(log(rate), 9)) for x, rate in POISSON]
    + [(x, eta) for x in (0, 3) for eta in (-inf, -1000, 700)],
    "neg_binomial": [*NEG_BINOMIAL, (0, 0, 1), (2, 0, 1)],
    "neg_binomial_log": [(x, round(log(mu), 9), phi) for x, mu, phi in NEG_BINOMIAL]
    + [(x, eta, 2.5) for x in (0, 3) for eta in (-inf, -1000, 1000)],
    "geometric": [(x, p) for x in (0, 3, 4 * 10**15) for p in (1e-200, 1e-15, 0.3, ALMOST_ONE, 1)],
}
