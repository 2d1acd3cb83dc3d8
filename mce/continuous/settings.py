"""The numbers that steer a continuous solve. None of them decides whether an answer passes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    # Rounds of solving and refining. A far, narrow mode takes a few dozen.
    most_rounds: int = 120
    # Nodes times rounds after which a solve gives up: some seconds of work.
    most_work: int = 6_000_000
    # Rounds in a row in which the targets may stay out of reach.
    most_failures: int = 40
    # Answers that the verifier may reject.
    most_rejections: int = 12
    # The signs of trouble at which a diagnosis is sought. Later ones come with better hints.
    diagnosed_stalls: tuple[int, ...] = (1, 3, 9, 27)
    # The accuracy of a rule that is only a stepping stone.
    rough: float = 1e-4

    # A statement whose feature has a smaller mean size than this is rescaled, since it could
    # underflow. Its nodes get a mass of e^rescaled, and a rarer one's that factor less.
    underflowing: float = 1e-150
    rescaled: float = -60.0
    # A feature is one-sided if it reaches this many times further on one side of its target.
    one_sided: float = 10.0
    # The starts that are compared, as multiples of the rate of each such feature's own tail.
    ray_lengths: tuple[float, ...] = (0.0, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1.0)
    # Targets are remote where the log prior is this far below its top. Its slope there is fitted to
    # this many nodes for each multiplier.
    remote: float = 700.0
    levelled_nodes: int = 4
    # A multiplier is needless if its statement is met to this share without it.
    needless: float = 1e-12
    # Attempts at nearer targets, and the least share of the way that is conceded.
    most_concessions: int = 6
    least_concession: float = 1e-4

    # In e-folds of the form λ0 + Σ λj fj: from here a density is steep, and from here it may be an
    # atom.
    steep: float = 7.0
    nearly_singular: float = 18.0
    # From here the pole is at the end of the floats, where a solve may stay for this many rounds.
    singular: float = 620.0
    most_singular_rounds: int = 10
    # Each centring on a pole tells apart nodes that the one before could not.
    most_recentrings: int = 8
    # Moves of the cut at the edge of the support in one round. Each about squares its error.
    most_recuts: int = 5
    # The edge is not cut again for a smaller relative change in the multipliers.
    still_edge: float = 1e-7

    # Polynomials change basis once their terms' rounding errors reach this share of the density.
    cancelling: float = 2e-13
    # A moment is not solved for if rounding leaves its target this uncertain, in standard
    # deviations of what the lower moments leave unexplained. They then imply it.
    undetermined: float = 1e-4

    # Fewer members of a sweep than this are solved in turn.
    least_batch: int = 6
    # A member joins a batch if its score typically differs from the anchor's by no more than this,
    # since a wider envelope would dwarf it.
    batch_radius: float = 3.0
    # The envelope's multipliers leave this share of room for the members' last corrections.
    batch_margin: float = 1e-6
    # A batch is solved again on a better rule if a residual is above this.
    batch_aim: float = 1e-12


SETTINGS = Settings()
