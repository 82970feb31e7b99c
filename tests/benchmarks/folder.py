"""Where the public data sets are. `--data`, or the variable STATESEARCH_DATA, names the folder."""

import os
from pathlib import Path

DATA = Path(os.environ.get("STATESEARCH_DATA", "data"))
