"""One grid on a box, for densities whose logarithm is a polynomial between straight cuts.

Such a density is so smooth that a few hundred nodes integrate it to the last digits, and its
coefficients say where its tails end. That spares most problems the adaptive mesh.
"""
