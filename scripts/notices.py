"""Prints the licences and notices of all that is built into the programs, from each package's own files."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

PREAMBLE = """\
backlog-scaler is built with the software below, and each part keeps its own licence.

The Rust standard library is under MIT OR Apache-2.0: https://github.com/rust-lang/rust
On Linux the command line includes the GNU C Library, under LGPL-2.1-or-later: https://www.gnu.org/software/libc/
To link it with another C library, build it from the source with `make dist`.
"""
NAMES = ("licen", "copying", "copyright", "notice", "unlicense")
# The source of rds-authorities.pem.
AUTHORITIES = Path(".tools/authorities/node_modules/aws-ssl-profiles")


def crates() -> list[dict[str, Any]]:
    """Those that the workspace needs, other than for its tests and its build scripts."""
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    command = ["cargo", "metadata", "--locked", "--format-version", "1", "--filter-platform", host]
    metadata = json.loads(subprocess.check_output(command))
    edges = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    needed, unvisited = set(), [metadata["resolve"]["root"]]
    while unvisited:
        if (package := unvisited.pop()) not in needed:
            needed.add(package)
            unvisited += [edge["pkg"] for edge in edges[package] if any(not it["kind"] for it in edge["dep_kinds"])]
    return [package for package in metadata["packages"] if package["id"] in needed and package["source"]]


def main() -> None:
    manifest = AUTHORITIES / "package.json"
    authorities = json.loads(manifest.read_text()) | {"manifest_path": manifest, "repository": None}
    owners = defaultdict(list)
    print(PREAMBLE)
    for package in [*crates(), authorities]:
        name = f"{package['name']} {package['version']}"
        print(f"{name}: {package['license']}. {package['repository'] or ''}".rstrip())
        for path in sorted(Path(package["manifest_path"]).parent.iterdir()):
            if path.name.lower().startswith(NAMES):
                for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                    owners[file.read_text(errors="replace").strip()].append(name)
    for text, names in owners.items():
        print(f"\n{'=' * 80}\n{', '.join(names)}\n\n{text}")


if __name__ == "__main__":
    main()
