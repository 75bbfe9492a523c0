from .chromatin import scatac as scatac
from .genomes import genome as genome
from .genomes import write_fragments as write_fragments
from .transcriptomes import expression as expression
from .transcriptomes import single_cells as single_cells
from .transcriptomes import foreign_samples as foreign_samples
