"""Finds the code blocks of a page of the manual, and runs them as a reader would.

`python manual.py PAGE` runs the page's blocks from top to bottom, in the current directory:

python    runs in this process, and sees the names that the blocks above it defined.
sh        runs in bash, and every command must succeed.
console   runs its lines that start with "$ ". The rest is sample output, which is not compared.
text      must be what the block above it printed, with the current directory left out of paths.

A comment on the line above a block changes that:

<!-- not run: REASON -->   leaves the block out.
<!-- file: NAME -->        saves the block under that name, for later blocks to use.
"""

import contextlib
import dataclasses
import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(
    r"^(?:<!-- (?P<mark>not run|file): (?P<detail>[^\n]+) -->\n)?"
    r"```(?P<language>\w*)\n(?P<code>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
# A shell block needs no comment to be left out if it builds, installs or administers something.
ADMINISTRATION = re.compile(
    r"^(scripts/|(cmake|helm|kubectl|pip|podman|sudo|sudoedit|systemctl) )", re.MULTILINE
)


@dataclasses.dataclass
class Block:
    line: int
    language: str
    code: str
    mark: str | None
    detail: str | None

    @property
    def runs(self):
        if self.mark or self.language not in ("python", "sh", "console"):
            return False
        return self.language == "python" or not ADMINISTRATION.search(self.code)


def blocks(page):
    text = Path(page).read_text()
    return [
        Block(text.count("\n", 0, match.start("code")) + 1, **match.groupdict())
        for match in BLOCK.finditer(text)
    ]


def run_python(block, names):
    # Feedline rewrites conditionals from their source, so the code must be in a file. The blank
    # lines give a traceback the page's line numbers.
    path = Path(f"block_at_line_{block.line}.py").absolute()
    path.write_text("\n" * (block.line - 1) + block.code)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(path.read_text(), path, "exec"), names)
    return output.getvalue()


def run_shell(commands):
    # A daemon that the block leaves running would keep a pipe open, so the output goes to a file.
    with tempfile.TemporaryFile("w+") as output:
        subprocess.run(["bash", "-euo", "pipefail", "-c", commands], stdout=output, check=True)
        output.seek(0)
        return output.read().replace(f"{Path.cwd()}/", "")


def run(page):
    names = {"__name__": "__main__"}
    printed = None
    for block in blocks(page):
        print(f"{Path(page).name}:{block.line}", file=sys.stderr, flush=True)
        if block.mark == "file":
            Path(block.detail).write_text(block.code)
        elif block.language == "text" and not block.mark:
            assert printed == block.code, f"the page shows\n{block.code}but it printed\n{printed}"
        elif not block.runs:
            printed = None
        elif block.language == "python":
            printed = run_python(block, names)
        elif block.language == "sh":
            printed = run_shell(block.code)
        else:
            printed = run_shell("\n".join(re.findall(r"^\$ (.*)", block.code, re.MULTILINE)))


if __name__ == "__main__":
    run(sys.argv[1])
