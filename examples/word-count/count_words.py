"""Usage: count_words.py TEXT CSV. Writes the text's ten commonest longer words to the CSV file."""

import collections
import csv
import json
import re
import sys
from pathlib import Path

source, destination = map(Path, sys.argv[1:])
words = re.findall(r"[^\W\d_]+", source.read_text(encoding="utf-8").lower())
counts = collections.Counter(word for word in words if len(word) > 4)

with destination.open("w", encoding="utf-8") as file:
    csv.writer(file, lineterminator="\n").writerows([("word", "count"), *counts.most_common(10)])

# What a job writes to result.json comes back in its result.
Path("result.json").write_text(json.dumps({"words": len(words), "distinct": len(set(words))}))
print(f"Counted {len(words)} words of {source} into {destination}")
