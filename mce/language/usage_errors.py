"""Slips with Python's operators, each answered with the right spelling."""

from __future__ import annotations

from mce.errors import InputError

PERCENTAGE = "% is the remainder of an expression. For a percentage write a fraction, such as 0.05."


class SpellingError(InputError, TypeError):
    """An operator or a value was used in a way that cannot mean what was intended."""


def no_truth_value(thing: object, remedy: str) -> SpellingError:
    return SpellingError(
        f"{brief(thing)} is neither true nor false, so Python's and, or, not, if, in, max, min "
        f"and chained comparisons cannot be used on it. {remedy}"
    )


def needs_parentheses(symbol: str) -> SpellingError:
    example = "~(x > 3)" if symbol == "~" else f"(x > 3) {symbol} (y == 1)"
    return SpellingError(
        f"{symbol} works on events, and binds more tightly than a comparison. "
        f"Put each comparison in parentheses: {example}."
        + ' That means "or"; for a condition write P(a, given=b) or E(x, given=b).'
        * (symbol == "|")
    )


def plain_boolean(value: object, wanted: str) -> SpellingError:
    return SpellingError(
        f"Expected {wanted} but got a plain {value}: the comparison that gave it "
        "involved no variable. Compare a variable or a statistic, as in x > 3 or E(x) == 4.5."
    )


def caret() -> SpellingError:
    return SpellingError("^ is not a power. Write x**2.")


def brief(thing: object, length: int = 120) -> str:
    """The text of something, cut to fit in a message."""
    text = str(thing)
    return text if len(text) <= length else f"{text[: length - 3]}..."


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
