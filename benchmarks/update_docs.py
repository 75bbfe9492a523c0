"""Run the benchmarks, or those named, and put their tables into docs/benchmarks.md."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path("docs/benchmarks.md")

for name in sys.argv[1:] or re.findall(r"<!-- begin (\w+) -->", PAGE.read_text("utf-8")):
    print(f"Running {name}", flush=True)
    command = [sys.executable, "-X", "utf8", f"benchmarks/{name}.py"]
    tables = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout.strip()
    if tables:  # a skipped benchmark keeps its old figures
        begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
        before, rest = PAGE.read_text("utf-8").split(begin)
        PAGE.write_text(f"{before}{begin}\n\n{tables}\n\n{end}{rest.split(end)[1]}", "utf-8")
