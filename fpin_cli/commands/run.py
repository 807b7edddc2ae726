from argparse import Namespace

from fpin.api.runs import run
from fpin_cli.closing import closing_table, print_data
from fpin_cli.given import given_values


def main(args: Namespace) -> None:
    run(out=args.out, link=args.link, on_data=print_data, **given_values(args))
    print(closing_table(args.out))
