"""Solve on a Parquet data set that is larger than the Dask workers' memory.

    python benchmarks/cluster.py [--rows 1e7 3e7 1e8] [--memory 750MB] [--folder DIR]

The data takes about 33 bytes a row in a temporary folder, which is removed at the end.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.utils import parse_bytes
from distributed import Client, LocalCluster

import mce

FILE_ROWS = 500_000
ROW_BYTES = 33
WORKERS = 2
COLUMNS = ["a", "b", "c", "d"]
TILT = np.array([0.5, -0.3, 0.2, 0.1])
GROUP_TILT = np.array([0.4, -0.2, 0.1, 0.3, 0.0])


def write_file(path, seed):
    """Write one file, and return its sums under the planted weights."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(len(COLUMNS), FILE_ROWS))
    group = rng.integers(len(GROUP_TILT), size=FILE_ROWS, dtype=np.int8)
    rows = pd.DataFrame({**dict(zip(COLUMNS, values)), "group": group})
    rows.to_parquet(path, index=False, use_dictionary=["group"])
    weights = np.exp(TILT @ values + GROUP_TILT[group])
    return np.r_[values @ weights, np.bincount(group, weights)]


def solve(files, sums):
    """The seconds, the passes, the error in the multipliers, and the residual."""
    means, shares = np.split(sums / sums[len(COLUMNS) :].sum(), [len(COLUMNS)])
    began = time.perf_counter()
    sample = mce.Sample(dd.read_parquet(files))
    statements = [mce.E(sample[COLUMNS]) == means, mce.Marginal("group") == dict(enumerate(shares))]
    solution = mce.Problem(sample, statements).solve()
    seconds, groups = time.perf_counter() - began, solution.multiplier(1)
    errors = np.r_[solution.multiplier(0) - TILT, groups - groups[-1] - GROUP_TILT]
    return seconds, sample.passes, np.abs(errors).max(), solution.certificate.residual


def cpu_seconds(client):
    """The processor time of the workers, and of this process with its scheduler."""
    return time.process_time() + sum(client.run(time.process_time).values())


def run(client, folder, counts, memory):
    files = [str(folder / f"{number:05}.parquet") for number in range(max(counts))]
    sums = np.array(client.gather(client.map(write_file, files, range(len(files)))))
    solve(files[:WORKERS], sums[:WORKERS].sum(axis=0))  # the workers import mce
    print(f"{WORKERS} workers of one thread, with {memory / 1e9:.2f} GB of memory in all")
    print("       rows  Parquet GB  / memory  seconds  passes  CPU ns/row     error  residual")
    for count in counts:
        stored = sum(Path(file).stat().st_size for file in files[:count])
        before = cpu_seconds(client)
        seconds, passes, error, residual = solve(files[:count], sums[:count].sum(axis=0))
        rows, work = count * FILE_ROWS, cpu_seconds(client) - before
        print(
            f"{rows:11,}  {stored / 1e9:10.2f}  {stored / memory:8.2f}  {seconds:7.1f}  {passes:6}"
            f"  {1e9 * work / rows:10.0f}  {error:8.1e}  {residual:8.1e}",
            flush=True,
        )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=float, nargs="+", default=[1e7, 3e7, 1e8])
    parser.add_argument("--memory", default="750MB", help="each worker's limit")
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="where to put the data")
    options = parser.parse_args(arguments)
    counts = [max(round(rows / FILE_ROWS), WORKERS) for rows in options.rows]
    needed = 1.2 * ROW_BYTES * FILE_ROWS * max(counts)
    if shutil.disk_usage(options.folder).free < needed:
        parser.error(f"{options.folder} needs {needed / 1e9:.1f} GB free")
    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": options.memory}
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
        dask.config.set({"mce.keep-share": 0}),  # every size is read again in every pass
    ):
        run(client, Path(folder), counts, WORKERS * parse_bytes(options.memory))


if __name__ == "__main__":
    main()
