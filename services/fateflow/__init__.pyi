from . import pl as pl
from . import pp as pp
from . import tl as tl
