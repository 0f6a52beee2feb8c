"""`python -m streamminer_consumers` is the `streamminer` command."""

import sys

from streamminer_consumers.cli import main

sys.exit(main())
