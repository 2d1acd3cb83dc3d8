"""Proofs and derivations as plain data, and their printed forms. SymPy is not needed here."""

from __future__ import annotations

import html
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mce.language.expression.printing import latex_escape
from mce.results.closed_form import for_print
from mce.results.layout import inert, printable
from mce.results.spelling import encodable

_WIDTH = 100


class Math(NamedTuple):
    """A formula, as text in the language and as LaTeX."""

    text: str
    latex: str


class Sentence(tuple[str | Math, ...]):
    """Words and formulas in turn."""

    def __str__(self) -> str:
        return "".join(printable(p if isinstance(p, str) else p.text) for p in self)

    def unbroken(self) -> str:
        """The text, with no-break spaces in the formulas that fit on a line."""
        texts = [p.text if isinstance(p, Math) else printable(p) for p in self]
        fits = [isinstance(p, Math) and len(p.text) < _WIDTH - 10 for p in self]
        return "".join(text.replace(" ", "\xa0" if f else " ") for text, f in zip(texts, fits))

    def latex(self) -> str:
        """A formula that ends it, with no full stop, is displayed."""
        parts = [_in_text(p) if isinstance(p, str) else f"${for_print(p.latex)}$" for p in self]
        if len(self) > 1 and isinstance(self[-2], Math) and not self[-1]:
            parts[-2] = rf"\[ {parts[-2][1:-1]} \]"
        return "".join(parts)

    def html(self) -> str:
        return "".join(
            inert(p) if isinstance(p, str) else f"${html.escape(p.latex)}$" for p in self
        )


def plain(words: str) -> Sentence:
    return Sentence([words])


def _in_text(words: str) -> str:
    """Words for LaTeX's text mode. Those with a special sign are escaped as in a formula."""
    if all(letter.isalnum() or letter in " .,;:()'-+=/*!?" for letter in words):
        return words.replace(" '", " `")
    return " ".join(
        w if w.isalpha() or not w else f"${for_print(latex_escape(w))}$" for w in words.split(" ")
    )


@dataclass(frozen=True)
class Step:
    """One step of a proof. `status` is "holds", "fails" or "open"; `case` is where it applies."""

    title: str
    status: str
    sentences: tuple[Sentence, ...]
    case: Sentence | None = None

    @property
    def heading(self) -> str:
        return self.title + ("" if self.status == "holds" else f" ({self.status})") + "."

    def __str__(self) -> str:
        return " ".join([self.heading, *map(str, self.sentences)])


def _wrapped(*sentences: Sentence, first: str = "") -> str:
    line, indent = " ".join(each.unbroken() for each in sentences), " " * (len(first) or 4)
    options: dict[str, Any] = {"break_on_hyphens": False, "break_long_words": False}
    filled = textwrap.fill(line, _WIDTH, initial_indent=first, subsequent_indent=indent, **options)
    return "\n".join(printable(row) for row in filled.split("\n"))


def _by_case(steps: Iterable[Step]) -> dict[Sentence | None, list[Step]]:
    cases: dict[Sentence | None, list[Step]] = {}
    for step in steps:
        cases.setdefault(step.case, []).append(step)
    return cases


class _Report:
    """Opening sentences, numbered steps and closing sentences, in three notations."""

    lead: Sequence[Sentence]
    steps: Sequence[Step]
    notes: Sequence[Sentence]

    @property
    def _is_settled(self) -> bool:
        return getattr(self, "status", None) == "refuted"

    def __repr__(self) -> str:
        blocks = [list(map(_wrapped, self.lead))]
        for case, steps in _by_case(self.steps).items():
            items = [
                _wrapped(plain(step.heading), *step.sentences, first=f"  {number}. ")
                for number, step in enumerate(steps, 1)
            ]
            blocks.append([_wrapped(case), *items] if case else items)
        blocks.append(list(map(_wrapped, self.notes)))
        return encodable("\n\n".join("\n".join(block) for block in blocks if block), sys.stdout)

    def _repr_html_(self) -> str:
        first, *others = [sentence.html() for sentence in self.lead]
        parts = [f"<p><b>{first}</b></p>", *[f"<p>{sentence}</p>" for sentence in others]]
        for case, steps in _by_case(self.steps).items():
            items = "".join(
                f"<li><i>{s.heading}</i> {' '.join(each.html() for each in s.sentences)}</li>"
                for s in steps
            )
            parts += [f"<p>{case.html()}</p>"] if case else []
            parts.append(f"<ol>{items}</ol>")
        return "\n".join([*parts, *[f"<p>{sentence.html()}</p>" for sentence in self.notes]])

    def latex(self) -> str:
        """The report as LaTeX source for a paper. It needs the package amsmath."""
        blocks = ["\n".join(sentence.latex() for sentence in self.lead)]
        for case, steps in _by_case(self.steps).items():
            items = [
                rf"\item \emph{{{s.heading}}} {' '.join(each.latex() for each in s.sentences)}"
                for s in steps
            ]
            opening = [case.latex()] if case else []
            blocks.append("\n".join([*opening, r"\begin{enumerate}", *items, r"\end{enumerate}"]))
        blocks.append("\n".join(sentence.latex() for sentence in self.notes))
        return "\n\n".join(filter(None, blocks)) + "\n"


@dataclass(repr=False)
class Proof(_Report):
    """Whether a claim is the solution for all values of the parameters. It is true if proved.

    Attributes
    ----------
    status
        "proved", "refuted" or "undecided".
    summary
        The outcome in one line.
    counterexample
        If refuted, the parameters' values at which the claim fails, by name. Otherwise None.
    steps
        Each step, with its `title` and `status`. `latex()` gives the whole for a paper.
    """

    status: str
    summary: str
    lead: Sequence[Sentence]
    steps: Sequence[Step] = ()
    notes: Sequence[Sentence] = ()
    counterexample: dict[str, float] | None = None

    def __bool__(self) -> bool:
        return self.status == "proved"

    def to_dict(self) -> dict[str, Any]:
        """The proof as plain data, ready for JSON."""
        steps = [
            {
                "case": step.case and str(step.case),
                "title": step.title,
                "status": step.status,
                "text": " ".join(map(str, step.sentences)),
            }
            for step in self.steps
        ]
        return {
            "status": self.status,
            "summary": self.summary,
            "counterexample": self.counterexample,
            "steps": steps,
            "notes": list(map(str, self.notes)),
            "latex": self.latex(),
        }


@dataclass(repr=False)
class Derivation(_Report):
    """The exact solution, in SymPy symbols named after the variables and parameters.

    Attributes
    ----------
    density, intercept, multipliers
        As in a numerical solution. A multiplier with no closed form stands as a symbol.
    equations
        One `Eq` for each such symbol.
    conditions
        What the formulas need besides the assumptions, as SymPy relations.
    is_proved
        Whether the density is a closed form that was then proved optimal, under those conditions.
    """

    density: Any
    intercept: Any
    multipliers: list[Any]
    equations: list[Any]
    conditions: list[Any]
    is_proved: bool
    lead: Sequence[Sentence]
    notes: Sequence[Sentence] = ()
    steps: Sequence[Step] = ()
    _texts: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """The derivation as plain data, ready for JSON. Formulas are text."""
        rest = {"is_proved": self.is_proved, "notes": list(map(str, self.notes))}
        return {"status": "derived", **self._texts, **rest, "latex": self.latex()}
