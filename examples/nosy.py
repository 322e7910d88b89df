"""Looks for a secret in the file that it is given, and in $API_KEY. Exits 1 if it finds one."""

import os
import sys
from pathlib import Path

in_file: str | None = None
try:
    in_file = Path(sys.argv[1]).read_text().strip()
    print("  file:", in_file)
except OSError as error:
    print("  file:", error.strerror)

in_environment = os.environ.get("API_KEY")
print("  $API_KEY:", in_environment or "not set")
sys.exit(1 if in_file or in_environment else 0)
