"""Print the dependencies under `# Worker` in pyproject.toml, as a requirements file."""

import re
import sys
import tomllib
from pathlib import Path


def worker_requirements(pyproject: Path) -> list[str]:
    # TOML drops comments, so the group is cut out first: it ends at the next heading.
    group = re.search(r"^ *# Worker\n(.+?)^ *(?:# [A-Z][\w ]*|\])$", pyproject.read_text(), re.MULTILINE | re.DOTALL)
    if not group:
        sys.exit(f"{pyproject} has no dependencies under a `# Worker` comment.")
    return tomllib.loads(f"group = [{group[1]}]")["group"]


if __name__ == "__main__":
    print(*worker_requirements(Path("pyproject.toml")), sep="\n")
