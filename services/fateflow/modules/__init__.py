"""What the modules are: their activity, markers, gene sets and promoters, and how conditions differ in them."""
