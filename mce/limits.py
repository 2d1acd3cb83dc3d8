"""Sizes past which input is refused before anything is allocated."""

# Nesting of operations in one expression. A sum is one level, however long.
MAX_EXPRESSION_DEPTH = 120
# Operations in one expression, counting a shared part each time it is used.
MAX_EXPRESSION_SIZE = 500_000
# Characters in one statement or expression given as text.
MAX_TEXT_LENGTH = 250_000
# Values of one discrete variable.
MAX_DISCRETE_VALUES = 20_000_000
# Components of one vector of constants.
MAX_VECTOR_WIDTH = 100_000
# Cells of one Marginal or Counts statement.
MAX_MARGIN_CELLS = 20_000_000
