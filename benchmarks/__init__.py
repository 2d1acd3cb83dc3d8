"""Timings against peers, on planted optima. Run `python -m benchmarks`."""
