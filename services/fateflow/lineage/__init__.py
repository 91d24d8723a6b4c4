"""The skeleton of the cells, its start, and the verdict on its direction."""
