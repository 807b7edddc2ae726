from argparse import Namespace

from fpin.run_folder import refuse_used
from fpin.settings import Settings
from fpin_cli.given import given_values
from fpin_cli.launch import launch


def main(args: Namespace) -> None:
    settings = Settings.parse(given_values(args))
    refuse_used(args.out)
    launch(settings, args.out, args.link, resume=False)
