"""The `fpin` command. It parses arguments, calls the other packages, and prints."""
