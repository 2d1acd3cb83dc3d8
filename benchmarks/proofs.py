"""How many claims in problems/ are proved and how fast, and that none survives a mutation.

Run it as `python -m benchmarks.proofs`. The exit status is 1 if a goal is missed.
"""

from __future__ import annotations

import ast
import copy
import random
import statistics
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

import mce
from mce.symbolic import one_process

FILES = sorted((Path(__file__).parents[1] / "problems").glob("*.toml"))
SHARE, MEDIAN_SECONDS = 0.9, 2.0
KINDS = ("constant", "sign", "exponent")


def is_exact(path: Path) -> bool:
    """Whether the file does not say that its constants are rounded."""
    return not tomllib.loads(path.read_text(encoding="utf-8")).get("rounded")


def mutations(claim: str, rng: random.Random) -> Iterator[tuple[str, str]]:
    """One changed claim of each kind. A change of size is as often tiny as it is plain."""
    for kind in KINDS:
        tree = ast.parse(claim.strip(), mode="eval")
        nodes = list(_arithmetic(tree.body))
        size = ast.Constant(rng.choice([1, 0.5, 1e-3, 1e-9, 1e-15, 1e-30]))
        if kind == "sign":
            sums = [n for n in nodes if isinstance(getattr(n, "op", 0), ast.Add | ast.Sub)]
            node = rng.choice([n for n in sums if isinstance(n, ast.BinOp)] or [tree.body])
            if node in sums:
                node.op = ast.Sub() if isinstance(node.op, ast.Add) else ast.Add()
            else:
                tree.body = ast.UnaryOp(ast.USub(), node)
        else:
            powers = [n.right for n in nodes if isinstance(getattr(n, "op", 0), ast.Pow)]
            powers += [n.args[0] for n in nodes if isinstance(n, ast.Call) and n.func.id == "exp"]
            numbers = [n for n in nodes if isinstance(n, ast.Constant)]
            if chosen := powers if kind == "exponent" else numbers:
                node = rng.choice(chosen)
                changed = ast.BinOp(copy.copy(node), ast.Add(), size)
                node.__class__, node.__dict__ = ast.BinOp, vars(changed)
            else:
                tree.body = ast.BinOp(
                    tree.body, ast.Pow(), ast.BinOp(ast.Constant(1), ast.Add(), size)
                )
        yield kind, ast.unparse(tree)


def _arithmetic(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes outside comparisons, in which a change may leave the event as it was."""
    if not isinstance(node, ast.Compare):
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _arithmetic(child)


def mutated_statuses(path: Path, seed: int, timeout: float = 20) -> Iterator[tuple[str, str]]:
    """Each mutation of the file's claim, with what `prove` makes of it."""
    problem = mce.load(path)
    for _, claim in mutations(problem.claim, random.Random(f"{seed} {path.stem}")):
        try:
            yield claim, problem.prove(claim, timeout=timeout).status
        except mce.InputError:
            yield claim, "refused"


@click.command()
@click.option("--seeds", default=3, show_default=True, help="Rounds of mutations.")
@click.option("--first-seed", default=0, show_default=True)
@click.option("--timeout", default=20.0, show_default=True, help="Seconds for each mutation.")
def main(seeds: int, first_seed: int, timeout: float) -> None:
    exact, proved, seconds = list(filter(is_exact, FILES)), 0, []
    for path in exact:  # each in a process of its own, as a single call is
        start = time.perf_counter()
        proof = mce.load(path).prove()
        seconds.append(time.perf_counter() - start)
        proved += bool(proof)
        if not proof:
            click.echo(f"{path.name}: {proof.summary}")
    median = statistics.median(seconds)
    click.echo(f"{proved} of {len(exact)} exact claims proved")
    click.echo(f"median {median:.2f} s, longest {max(seconds):.2f} s")
    counts: Counter[str] = Counter()
    with one_process():
        for seed in range(first_seed, first_seed + seeds):
            for path in exact:
                for claim, status in mutated_statuses(path, seed, timeout):
                    counts[status] += 1
                    if status != "refuted":
                        click.echo(f"{status}: {path.name}: {claim}")
    click.echo("mutations: " + ", ".join(f"{n} {status}" for status, n in counts.most_common()))
    met = proved >= SHARE * len(exact) and median < MEDIAN_SECONDS and not counts["proved"]
    raise SystemExit(0 if met else 1)


if __name__ == "__main__":
    main()
