"""The same as `genpd evaluate`."""

import sys

from genpd.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["evaluate", *sys.argv[1:]]))
