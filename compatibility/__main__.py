"""Records or checks surfaces that have been built. `scripts/api` builds them first."""

import argparse
import sys

from compatibility.surfaces import SURFACES, problems


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/api", description=__doc__)
    parser.add_argument("--check", action="store_true", help="record nothing")
    parser.add_argument("surfaces", nargs="*", help=f"of {', '.join(SURFACES)}; the default is all")
    given = parser.parse_args()
    if unknown := set(given.surfaces) - set(SURFACES):
        parser.error(f"{unknown.pop()} is not one of {', '.join(SURFACES)}")
    wrong = "".join(problems(name, add=not given.check) for name in given.surfaces or SURFACES)
    sys.stderr.write(wrong)
    return bool(wrong)


sys.exit(main())
