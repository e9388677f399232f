"""Fits Markdown that is written for a Git host to MkDocs, which sees only docs/.

The README and the changelog become pages. So does each source file or folder that a page links to.
A link whose target does not exist is left alone, so that MkDocs reports it.
"""

import os
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
ROOT_PAGES = {ROOT / "README.md": "index.md", ROOT / "CHANGELOG.md": "changelog.md"}
LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")
LANGUAGES = {".cc": "cpp", ".cu": "cpp", ".h": "cpp", ".proto": "protobuf", ".txt": "cmake"}


def site_path(path):
    """Returns where a file or folder of the repository lies in the site."""
    if path.is_relative_to(DOCS):
        return str(path.relative_to(DOCS))
    return ROOT_PAGES.get(path, f"source/{path.relative_to(ROOT)}.md")


def contents(folder):
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    return sorted(visible)


def linked_sources(page):
    for target in LINK_TARGET.findall(page.read_text()):
        path = (page.parent / target).resolve()
        if path.exists() and not path.is_relative_to(DOCS) and path not in ROOT_PAGES:
            yield path


def source_page(path):
    if path.is_dir():
        body = "\n".join(f"- [{p.name}]({path.name}/{p.name}.md)" for p in contents(path))
    else:
        body = f"````{LANGUAGES.get(path.suffix, path.suffix[1:])}\n{path.read_text()}````"
    return f"---\nsearch: {{exclude: true}}\n---\n# {path.relative_to(ROOT)}\n\n{body}\n"


def on_files(files, config):
    for path, name in ROOT_PAGES.items():
        files.append(File.generated(config, name, content=path.read_text()))
    pending = {path for page in [*ROOT_PAGES, *DOCS.rglob("*.md")] for path in linked_sources(page)}
    while pending:
        path = pending.pop()
        if files.get_file_from_path(name := site_path(path)) is None:
            hidden = InclusionLevel.NOT_IN_NAV
            files.append(File.generated(config, name, content=source_page(path), inclusion=hidden))
            pending.update(contents(path) if path.is_dir() else [])
    return files


def on_page_markdown(markdown, page, **_):
    name = page.file.src_uri
    if name.startswith("source/"):
        return markdown
    folder = ROOT if name in ROOT_PAGES.values() else (DOCS / name).parent

    def relink(target):
        path = (folder / target[0]).resolve()
        return os.path.relpath(site_path(path), Path(name).parent) if path.exists() else target[0]

    markdown = LINK_TARGET.sub(relink, markdown)
    # A Git host needs a backslash before a bar in a table's code span. MkDocs would show it.
    markdown = re.sub(r"`[^`\n]*`", lambda span: span[0].replace("\\|", "|"), markdown)
    # A Git host nests a list at three spaces. MkDocs needs four.
    return re.sub(r"^   - ", "    - ", markdown, flags=re.MULTILINE)


class ArgumentLists(griffe.Extension):
    """Shows a docstring's lines of the form `name: Meaning.` as a list."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            argument = re.compile(r"^([a-z_]+(?:, [a-z_]+)*): ", re.MULTILINE)
            obj.docstring.value = argument.sub(r"- `\1`: ", obj.docstring.value)
