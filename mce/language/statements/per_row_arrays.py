"""The slip of writing an array with a value per row, where an array means a vector."""

from __future__ import annotations

from collections.abc import Collection

from mce.errors import InputError
from mce.language.expression.structure import walk
from mce.language.statements.combinations import Statistic
from mce.language.usage_errors import brief


def refuse_arrays_of_rows(
    statistic: Statistic, row_counts: Collection[int], anywhere: bool = False
) -> None:
    """Refuse a constant as long as the sample in arithmetic with a column, or else `anywhere`."""
    if statistic.width not in row_counts:
        return
    for _, term in statistic.terms:
        nodes = [node for operand in term.operands for node in walk(operand)]
        if any(node.op in ("columns", "vector") for node in nodes):
            continue
        for node in nodes:
            beside_array = node.names and any(arg.width and not arg.names for arg in node.args)
            if beside_array and (anywhere or node.op in ("add", "mul", "div")):
                raise InputError(
                    f"{brief(node, 50)} holds an array with one value for each row, but an array "
                    f"in an expression is a vector of {node.width:,} separate components. Add it "
                    "to the sample's data as a column. If you do mean a vector, list its "
                    "components, as in [2 * x, 3 * x]."
                )
