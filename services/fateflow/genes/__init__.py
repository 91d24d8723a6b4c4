"""Single genes: which drive a fate, how they change along a lineage or round a cycle, and which mark a state."""
