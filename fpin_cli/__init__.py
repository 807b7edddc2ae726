"""The `fpin` command, the local engine and the experiments."""
