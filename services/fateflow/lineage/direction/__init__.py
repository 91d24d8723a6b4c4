"""Which way time runs, from the lag of spliced behind unspliced counts."""
