"""The command-line arguments that the benchmarks share."""

import argparse


def build_parser(description, needs_data_directory=True):
    parser = argparse.ArgumentParser(description=description)
    if needs_data_directory:
        parser.add_argument("data_directory", help="the directory of the files listed in docs/benchmarks.md")
    parser.add_argument("--masks", type=int, default=3, help="the number of random masks to average over")
    parser.add_argument(
        "--only", nargs="*", default=[""], help="run the rows whose names contain one of these substrings"
    )
    return parser


def filter_by_name(entries, substrings):
    """Return the items of the mapping `entries` whose key contains any of `substrings`."""
    return {
        name: entry for name, entry in entries.items() if any(substring in name for substring in substrings)
    }
