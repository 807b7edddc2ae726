"""The packages that a bundle carries, and where this copy of them is."""

from pathlib import Path

PACKAGES = ("mechanism", "fpin_core", "strategies", "client_app", "server_app", "fpin")
TOP = Path(__file__).parents[2]


def source_files() -> list[Path]:
    return sorted(file for package in PACKAGES for file in (TOP / package).rglob("*.py"))
