from . import atac as atac
from . import rna as rna
from . import simulate as simulate
from .bridging import bridge as bridge
