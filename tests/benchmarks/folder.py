"""The folder of public data sets, which STATESEARCH_DATA names. docs/data-sets.md lists them."""

import os
from pathlib import Path

DATA = Path(os.environ.get("STATESEARCH_DATA", "data"))
