from argparse import Namespace

from fpin.api.runs import Run
from fpin_cli.closing import closing_table, print_data
from fpin_cli.given import assignments


def main(args: Namespace) -> None:
    Run(args.folder).resume(link=args.link, on_data=print_data, **assignments(args.set))
    print(closing_table(args.folder))
