"""Runs a released version of the service, taken from the repository's history."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.servers import ROOT, Service

# The commit that released each stored format.
RELEASES = {1: "b7f5f4e"}


class Release:
    """The source of one release, in a folder. It runs on the current dependencies."""

    def __init__(self, stored_format: int, folder: Path) -> None:
        archive = subprocess.run(["git", "archive", RELEASES[stored_format], "service"], cwd=ROOT, capture_output=True)
        if archive.returncode and not os.environ.get("CI"):
            pytest.skip("This needs a clone with the repository's history.")
        archive.check_returncode()
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        self._environment = {"PYTHONPATH": str(folder / "service")}

    def service(self, **settings: object) -> Service:
        return Service(environment=self._environment, **settings)

    def command(self, *arguments: object) -> None:
        words = [sys.executable, "-m", "optimist", *map(str, arguments)]
        subprocess.run(words, env=os.environ | self._environment, check=True, capture_output=True)
