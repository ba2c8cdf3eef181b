"""The same as `genpd train`."""

import sys

from genpd.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
