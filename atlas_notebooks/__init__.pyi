from . import atac as atac
from . import datasets as datasets
from . import rna as rna
from . import simulate as simulate
from .bridging import bridge as bridge
from .common import exceptions as exceptions
from .common.stores import open_cells as open_cells
from .naming import name_clusters as name_clusters
