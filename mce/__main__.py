"""`python -m mce`."""

from mce.cli import main

main(prog_name="mce")
