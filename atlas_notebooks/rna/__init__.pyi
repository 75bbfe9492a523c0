from . import pl as pl
from .atlas import Atlas as Atlas
from .pooling import pseudobulk as pseudobulk
from .ranks import rank as rank
from .reading import read as read
from .reading import read_samples as read_samples
from .resampling import Stability as Stability
from .variance import partition_variance as partition_variance
