"""Sums the amounts in /in/data.csv by region, into /out/totals.json."""

import csv
import json
from collections import Counter
from pathlib import Path

totals: Counter[str] = Counter()
with Path("/in/data.csv").open(newline="") as data:
    for row in csv.DictReader(data):
        totals[row["region"]] += int(row["amount"])
Path("/out/totals.json").write_text(json.dumps(totals) + "\n")
