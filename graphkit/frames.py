"""DataFrames whose cells stay Python objects: None stays None, tuples stay whole, and any name can be held."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def from_columns(columns: Mapping[str, Sequence[Any]]) -> "pd.DataFrame":
    import pandas as pd

    arrays = {name: np.fromiter(cells, object, len(cells)) for name, cells in columns.items()}
    return pd.DataFrame(arrays, dtype=object, copy=False)


def from_rows(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(rows), columns=list(columns), dtype=object)
