"""Solutions to the exercises of "Study 2: a rare subtype"."""

from scipy.stats import binom

from atlas_notebooks import atac


def rare_share(data, n_components):
    data = data.copy()
    atac.integrate(data, "batch", n_components=n_components)
    rare = (data.obs["cell_type"] == "rare club").to_numpy()
    return rare[data.obsp["distances"][rare].indices].mean()


def chance_of_enough(needed, n_cells, share):
    return binom.sf(needed - 1, n_cells, share)
