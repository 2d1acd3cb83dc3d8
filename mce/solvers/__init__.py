"""The two engines. They share the Program and nothing else."""
