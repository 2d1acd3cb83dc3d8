"""What to write in place of a function that the language does not have."""

from __future__ import annotations

import difflib
from collections.abc import Collection

import numpy as np

from mce.errors import InputError
from mce.language.usage_errors import brief

# Below this likeness, two names are different words and not a typing slip.
_LIKENESS = 0.75
_SYNONYMS = {
    "log": ("ln",),
    "maximum": ("max", "fmax"),
    "minimum": ("min", "fmin"),
    "iv": ("besseli",),
    "kv": ("besselk",),
    "lgamma": ("loggamma",),
    "binomial": ("choose", "comb"),
    "E": ("mean", "avg", "average", "expectation"),
    "P": ("pr", "prob", "probability"),
    "Std": ("sd", "stdev"),
    "Var": ("variance",),
    "Cov": ("covariance",),
    "Corr": ("cor", "correlation"),
    "Skew": ("skewness",),
    "Kurt": ("kurtosis",),
}
_TAIL_MEAN = (
    "A tail mean needs its threshold. State the two together, as in P(x >= 2) == 0.05 and "
    "E(x, given=x >= 2) == 3; or ask for E(x, given=x >= Quantile(x, 0.95))."
)
_ADVICE = {
    **dict.fromkeys(("cvar", "es", "tvar", "avar", "shortfall"), _TAIL_MEAN),
    "VaR": "A value at risk is a quantile. State P(x >= 2) == 0.05, or ask for Quantile(x, 0.95).",
    "median": "Ask for Quantile(x, 0.5), or state P(x <= 2) == 0.5.",
    "sum": (
        "For a mean write E(x); for a population's total, Total(x) beside its Counts; "
        "to add variables, x + y. To normalise a claim, divide by a name and pass that as free."
    ),
    "count": "For a share write P(x > 3); for a count, Total(x > 3) beside its Counts.",
    **dict.fromkeys(("H", "entropy"), "A solution has its entropy in .entropy."),
    "pow": "Write a power as x**2.",
    "mod": "Write a remainder as x % 2.",
    "round": "Write floor(x + 0.5).",
    "where": "Multiply by events instead, as in (x > 0)*a + (x <= 0)*b.",
}


def unknown_function(name: str, known: Collection[str], variables: Collection[str]) -> InputError:
    return InputError(f"There is no function {brief(name)!r}. {_advice(name, known, variables)}")


def _advice(name: str, known: Collection[str], variables: Collection[str]) -> str:
    word = name.casefold()
    spelt = {other.casefold(): other for other in known}
    spelt |= {synonym: other for other, synonyms in _SYNONYMS.items() for synonym in synonyms}
    if name in variables:
        return "Write a product with *."
    if advice := _ADVICE.get(name) or _ADVICE.get(word):
        return advice
    if word in spelt:
        return f"Did you mean {spelt[word]!r}?"
    import scipy.special  # only on the way to an error, which keeps start-up short

    in_numpy = isinstance(vars(np).get(name), np.ufunc)
    if in_numpy or name in scipy.special.__all__:
        module = "numpy" if in_numpy else "scipy.special"
        return f"In Python, and not in text, write mce.apply({module}.{name}, ...)."
    transposed = [other for other in spelt if sorted(other) == sorted(word)]
    if near := transposed or difflib.get_close_matches(word, spelt, n=1, cutoff=_LIKENESS):
        return f"Did you mean {spelt[near[0]]!r}?"
    return "Write a product with *; or in Python, pass a function of your own to mce.apply."
