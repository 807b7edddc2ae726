from argparse import Namespace

from fpin.studies.auditing import audit
from fpin_cli.given import given_values, study_options
from fpin_cli.output import print_tables
from fpin_core.config.settings import names_in


def main(args: Namespace) -> None:
    names = [name for listing in args.behaviour or [] for name in names_in(listing)]
    print_tables(audit(names, **{**given_values(args), **study_options(args)}).study.tables)
    print(
        "\nA deviator's profit, and its change on honesty. The gain is that change over the whole"
    )
    print(f"run, against the market's mean honest profit. Plot: {args.out / 'audit.png'}")
