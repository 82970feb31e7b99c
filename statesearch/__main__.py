import sys

from statesearch.cli import main

sys.exit(main())
