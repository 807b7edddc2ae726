from argparse import Namespace

from server_app.report.run_report import write_report


def main(args: Namespace) -> None:
    print(write_report(args.folder))
