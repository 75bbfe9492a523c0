from .chromatin import scatac as scatac
from .donors import case_control as case_control
from .genomes import genome as genome
from .genomes import write_fragments as write_fragments
from .transcriptomes import World as World
from .transcriptomes import expression as expression
from .transcriptomes import foreign_samples as foreign_samples
from .transcriptomes import single_cells as single_cells
