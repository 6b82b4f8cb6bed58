"""A block that opens with `# PATH` is a file. A `console` block is run, and its output compared."""

import re

import pytest
from harness import REPOSITORY
from terminal import screen

import mr_cli
from mr_cli.cli.commands import mrun
from mr_cli.job import settings

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def untimed(text):
    return re.sub(r"\d+\.\d+ s\b", "some s", text)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/jobs.md",
        "docs/results.md",
        "docs/tables.md",
        "docs/whole-tables.md",
        "docs/recipes.md",
        "docs/commands.md",
        "docs/slow-work.md",
    ],
)
def test_the_examples_run(project, page):
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)
    for language, block in blocks:
        if language in ("python", "toml"):
            project.write(re.match(r"# ([\w/.]+)", block)[1], block)
        elif language == "console":
            for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
                assert untimed(screen(project, command)) == untimed(output), command


@pytest.mark.parametrize("name", mrun.commands)
def test_every_command_and_option_is_documented(project, name):
    page = (REPOSITORY / "docs/commands.md").read_text()
    assert f"## `mrun {name} " in page
    spellings = {word for option in mrun.commands[name].params for word in option.opts}
    missing = [w for w in spellings if w[0] == "-" and not re.search(rf"[` ]{w}[` ]", page)]
    assert not missing
    assert "Example: mrun " in project.mrun(name, "--help").stdout


def test_every_setting_and_export_is_documented():
    page = (REPOSITORY / "docs/jobs.md").read_text()
    names = [
        *settings._SETTINGS,
        *settings._FUNCTIONS,
        *set(mr_cli.__all__) - {"Report", "__version__"},
    ]
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", page)] == []


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        links = re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == [], page.name
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
