"""MkDocs hooks, which let the same Markdown work in the repository and on the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

# These lie at the top of the repository, and on the site among the pages of docs/.
TOP_PAGES = ("CHANGELOG.md", "CONTRIBUTING.md")


def on_files(files, config):
    repository = Path(config.config_file_path).parent
    for name in TOP_PAGES:
        text = (repository / name).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, **_):
    for name in TOP_PAGES:
        markdown = markdown.replace(f"../{name}", name)
    # In a table, GitHub needs a backslash before a pipe in code, and MkDocs would print it.
    return re.sub(r"^\|.*", lambda row: row[0].replace(r"\|", "|"), markdown, flags=re.M)
