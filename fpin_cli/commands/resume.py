from argparse import Namespace

from fpin.run_folder import settings_to_resume
from fpin_cli.given import assignments
from fpin_cli.launch import launch


def main(args: Namespace) -> None:
    settings = settings_to_resume(args.folder, assignments(args.set))
    launch(settings, args.folder, args.link, resume=True)
