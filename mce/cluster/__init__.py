"""Problems on rows that stay in the partitions of a Dask collection. Only this imports Dask."""

from mce.cluster.sample import PartitionedSample
from mce.cluster.solving import bounds, prior_measure, solve

__all__ = ["PartitionedSample", "bounds", "prior_measure", "solve"]
