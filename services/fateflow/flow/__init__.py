"""Where the cells go: the velocity graph, transitions and fates."""
