"""Pages and plots. Each page is one file that needs no network."""

from pathlib import Path


def write_report(folder: Path) -> None:
    """Only this loads matplotlib."""
    from fpin.report import run_report

    run_report.write_report(folder)
