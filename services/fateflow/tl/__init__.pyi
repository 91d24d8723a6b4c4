from ._lineage import lineage as lineage
from ._spatial import spatial as spatial
from ._uncertainty import uncertainty as uncertainty
from ._velocity import velocity as velocity
