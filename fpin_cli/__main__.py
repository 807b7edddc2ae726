import sys

from fpin_cli.main import console

if __name__ == "__main__":
    sys.exit(console())
