"""The package in client/, which the test environment does not install."""

import pathlib
import sys

FOLDER = pathlib.Path(__file__).parents[3] / "client"
sys.path.insert(0, str(FOLDER))
