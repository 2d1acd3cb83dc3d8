"""The entry point of `mce` and of `python -m mce`."""

import atexit
import gc

# Allocations between collections. Imports make very many objects and hardly any garbage.
_COLLECTION_INTERVAL = 10_000


def run() -> None:
    """Run the command in a process of its own, where collecting would take a fifth of the time."""
    gc.set_threshold(_COLLECTION_INTERVAL)
    atexit.register(gc.freeze)  # spares the full collections at exit
    from mce.cli import main

    main(prog_name="mce")


if __name__ == "__main__":
    run()
