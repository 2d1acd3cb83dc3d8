"""Text to a Python syntax tree, within limits. Nothing here or after it runs the text."""

from __future__ import annotations

import ast
import io
import keyword
import re
import tokenize
import warnings

from mce import limits
from mce.errors import InputError
from mce.language.expression.nodes import too_deep
from mce.language.usage_errors import PERCENTAGE, brief

# Python's parser nests a sum to the left, and gives up at a few thousand terms.
_TERMS_PER_GROUP = 400
_TIGHTER_THAN_SUM = frozenset(("*", "/", "**", ".", "~", "+", "-"))


def syntax_tree(text: str) -> tuple[ast.expr, str]:
    """The tree of one expression, and the source that its positions refer to."""
    if len(text) > limits.MAX_TEXT_LENGTH:
        raise InputError(
            f"The text has {len(text):,} characters, and the limit is "
            f"{limits.MAX_TEXT_LENGTH:,}. Build large statements in Python, from arrays."
        )
    source = text.strip()
    if "#" not in source:
        source = source.replace("\n", " ").replace("\r", " ")
    try:
        if source.count("+") + source.count("-") > _TERMS_PER_GROUP:
            source = _with_long_sums_grouped(source)
        if "\\" not in source and not re.search(r"[0-9.][a-df-z]|[0-9.]el", source):
            return ast.parse(source, mode="eval").body, source
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # odd escapes, and numbers that touch a keyword
            return ast.parse(source, mode="eval").body, source
    except (RecursionError, MemoryError):
        raise too_deep() from None
    except (SyntaxError, ValueError, tokenize.TokenError) as error:
        cause = str(error.args[0]).partition(". ")[0]
        if "too many nested" in cause:
            raise too_deep() from None
        raise InputError(f"Cannot read {brief(text)!r}: {cause}.{_hint(source)}") from None


def _hint(source: str) -> str:
    bare = re.sub(r"'[^']*'|\"[^\"]*\"|\b(given|level|sd|lo|hi)\s*=", "", source)
    if not source:
        return " It is empty."
    if start := re.match(r"[pqf](\([\w, ]*\))?\s*=(?!=)", source):
        return f" A formula is its right side alone: leave out {start[0]!r}."
    if re.search(r"(?<![=<>!])=(?!=)", bare):
        return " Compare with ==, <= or >=."
    if re.search(r"\blambda\b", bare):
        return ' lambda is a reserved word: choose another name, or write parameter("lambda").'
    if "%" in bare:
        return f" {PERCENTAGE}"
    if re.search(r"[≤≥≠]", bare):
        return " Write <=, >= and != with plain characters."
    if re.search(r"[−–·×²³]", bare):
        return " Write -, * and powers such as x**2 with plain characters."
    return ' Write products with *, and a name with spaces or signs as column("its name").'


def _with_long_sums_grouped(source: str) -> str:
    """The source with runs of a long sum in brackets: a - b + c becomes a + (0 - b) + c."""
    lines = io.StringIO(source).readlines()
    insertions: list[tuple[tuple[int, int], str]] = []
    runs: list[list[tuple[int, int]]] = [[]]  # the signs of the current sum, at each bracket level
    after_operand = False
    for token in tokenize.generate_tokens(iter(lines).__next__):
        word = token.string
        operand = token.type in (tokenize.NUMBER, tokenize.STRING, tokenize.NAME)
        operand = operand and not keyword.iskeyword(word)
        if token.type in (tokenize.NL, tokenize.COMMENT):
            continue
        if word in ("(", "[", "{"):
            runs.append([])
        elif word in (")", "]", "}") and len(runs) > 1:
            runs.pop()
            operand = True
        elif word in ("+", "-") and after_operand:
            runs[-1].append(token.start)
            if len(runs[-1]) > _TERMS_PER_GROUP:
                insertions += [(runs[-1][0], "+(0"), (token.start, ")")]
                runs[-1] = [token.start]
        elif not operand and word not in _TIGHTER_THAN_SUM:
            runs[-1] = []
        after_operand = operand
    for (row, column), piece in sorted(insertions, reverse=True):
        lines[row - 1] = lines[row - 1][:column] + piece + lines[row - 1][column:]
    return "".join(lines)
