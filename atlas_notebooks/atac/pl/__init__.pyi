from .diagnostics import audit as audit
from .diagnostics import eigenvectors as eigenvectors
from .diagnostics import lisi as lisi
from .diagnostics import markers as markers
from .diagnostics import similarity_depth as similarity_depth
from .embeddings import before_after as before_after
from .embeddings import links as links
from .embeddings import umap as umap
