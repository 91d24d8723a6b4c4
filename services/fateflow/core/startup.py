"""Making a process quick to start."""

import gc

OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_garbage_rarely() -> None:
    """The numerics make a million lasting objects on import. Searching them every 700 takes a quarter of the time."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
