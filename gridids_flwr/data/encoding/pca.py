"""The gossip paper's preprocessing (KNN imputation, PCA, min-max), from sums that sites share."""

import numpy as np

from gridids_flwr.arrays import Array
from gridids_flwr.data.encoding.encoder import Projection

MAX_COMPONENTS = 100


def impute(values: Array) -> Array:
    """Fill the gaps in (columns, rows) from the five nearest of a site's own rows."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    from sklearn.impute import KNNImputer  # slow to import, and most runs have no gaps

    finite = np.where(np.isinf(values), np.nan, values)
    filled = KNNImputer(keep_empty_features=True).fit_transform(finite.T).T
    return np.where(gaps, filled, values).astype(np.float32)


def moments(inputs: Array) -> Array:
    """The row count, the sums and the sums of products, in one symmetric matrix."""
    padded = np.c_[np.ones(len(inputs)), inputs]
    return np.asarray(padded.T @ padded)


def principal_axes(summed: Array) -> Projection:
    """The centred principal components of the rows behind summed `moments`."""
    mean = summed[0, 1:] / summed[0, 0]
    _, vectors = np.linalg.eigh(summed[1:, 1:] / summed[0, 0] - np.outer(mean, mean))
    axes = vectors[:, ::-1][:, :MAX_COMPONENTS]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return _projection(axes, -mean @ axes)


def component_edges(projection: Projection) -> Array:
    """Shared bins for the components, which cannot pass the square root of the inputs' count."""
    positive = np.geomspace(1e-3, np.sqrt(len(projection.matrix)), 128)
    return np.asarray(np.r_[-positive[::-1], positive])


def scaled_to_range(projection: Projection, ranges: Array) -> Projection:
    low, span = ranges[:, 0], ranges[:, 1] - ranges[:, 0]
    return _projection(np.array(projection.matrix) / span, (projection.offset - low) / span)


def _projection(matrix: Array, offset: Array) -> Projection:
    # Rounded, so that peers on different processors reach the same encoder.
    return Projection(tuple(map(tuple, matrix.round(6).tolist())), tuple(offset.round(6).tolist()))
