from . import pl as pl
from .reading import read as read
from .reading import read_samples as read_samples
from .ranks import rank as rank
from .variance import partition_variance as partition_variance
from .pooling import pseudobulk as pseudobulk
from .atlas import Atlas as Atlas
