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
# Outcomes of a product space, and the variables that span it.
MAX_OUTCOMES = 2**26
MAX_VARIABLES = 60
# Bytes in a problem file.
MAX_PROBLEM_FILE_BYTES = 4_000_000
# Nesting of tables and lists in a problem file.
MAX_PROBLEM_FILE_DEPTH = 32
# Members of a sweep that is written out on the command line.
MAX_COMMAND_SWEEP = 1_000_000
# Statement components that one Newton step solves for; its Hessian is their square.
MAX_NEWTON_ROWS = 12_000
# Statement components on Dask partitions, each of which returns their square in every pass.
MAX_CLUSTER_ROWS = 3_000
# Distinct labels, or levels of a table, in one column of a Dask data frame.
MAX_CLUSTER_LEVELS = 100_000
# Feature values that Dask workers send back as a sample of their rows.
MAX_GATHERED_ENTRIES = 2**25
# Coefficients handed to CVXPY.
MAX_CONIC_ENTRIES = 50_000_000
# Feature values that compiling may compute and store.
MAX_FEATURE_ENTRIES = 1_500_000_000
# Draws made by one call of `sample`.
MAX_DRAWS = 100_000_000
# Seconds, by default, after which a proof or a derivation gives up.
PROOF_SECONDS = 20.0
# The size of α in Power(α). Past it, powers of ordinary ratios leave the range of floats.
MAX_POWER = 50
