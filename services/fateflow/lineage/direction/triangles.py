"""Where three clusters all touch: is the middle one a stage on the way to the third, or its sister?

The lag alone cannot tell. A step across a stage often outscores the step out of it, and sister fates can show a lag.
But the way through a stage goes on, and the way through a sister turns back.
"""

from collections.abc import Callable

import networkx as nx
import numpy as np

from fateflow.lineage.direction.contacts import Contacts


def settle_triangles(
    forest: nx.DiGraph, centres: np.ndarray, contacts: Contacts, orders: Callable[[int, int], int]
) -> None:
    """Give a cluster the other parent where the shape asks for it, and neither lag nor capture times stand against it.

    `orders(a, b)` is 1 if the capture times put `a` before `b`, -1 if after, and otherwise 0.
    """
    significant = sorted(contacts.above(contacts.threshold), key=lambda pair: -contacts.lags[pair].z)

    def goes_on(parent: int, middle: int, child: int) -> bool:
        return bool((centres[middle] - centres[parent]) @ (centres[child] - centres[middle]) > 0)

    for stage, child in significant:
        for parent in set(forest.predecessors(stage)) & set(forest.predecessors(child)):
            if goes_on(parent, stage, child) and orders(stage, child) >= 0:
                forest.remove_edge(parent, child)
                forest.add_edge(stage, child)

    # Only at a fork, since elsewhere a sharp bend is the simpler reading.
    for fork in [cluster for cluster in nx.topological_sort(forest) if forest.out_degree(cluster) > 1]:
        for sister, child in list(forest.out_edges(forest[fork])):
            vouched = (sister, child) in significant or orders(sister, child) > 0
            possible = (fork, child) in contacts.lags and (child, fork) not in significant and orders(fork, child) >= 0
            if possible and not vouched and not goes_on(fork, sister, child):
                forest.remove_edge(sister, child)
                forest.add_edge(fork, child)
