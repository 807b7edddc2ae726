"""The `fpin` command, the local engine and the experiments."""

import fpin as fpin  # which keeps the old names of modules
