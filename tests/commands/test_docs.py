"""A block that opens with `# PATH` is a file. A `console` block is run, and its output compared."""

import re

import pytest
from harness import REPOSITORY
from terminal import screen

import mr_cli
from mr_cli.cli.commands import mrun
from mr_cli.job import settings

README = REPOSITORY / "README.md"
USERS_PAGES = sorted(REPOSITORY.glob("docs/*.md"))
MANUAL = sorted(REPOSITORY.glob("docs/**/*.md"))
# A command, with any here-document, and then its output.
COMMAND = re.compile(r"^\$ (.*<<EOF\n(?s:.*?)^EOF|.*)\n((?:(?!\$ ).*\n)*)", re.M)


def untimed(text):
    text = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d(?![:\d])", "some time", text)
    return re.sub(r"\d+\.\d+ s\b", "some s", text)


def anchors(page):
    """Those that GitHub gives to the page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [page for page in (README, *USERS_PAGES) if "```console" in page.read_text()],
    ids=lambda page: page.name,
)
def test_the_examples_run(project, page):
    home = str(project.root.parent.resolve())
    project.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "HOME": home}
    (project.root / "fs_map").rmdir()  # A reader begins in an empty folder.
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language in ("python", "toml"):
            project.write(re.match(r"# ([\w/.]+)", block)[1], block)
        elif language == "console":
            for command, output in COMMAND.findall(block):
                status = 1 if re.search("^error:", output, re.M) else 0
                shown = screen(project, command, status=status).replace(home, "/home/you")
                assert untimed(shown) == untimed(output), command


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


@pytest.mark.parametrize(
    "page", sorted(REPOSITORY.glob("*.md")) + MANUAL, ids=lambda page: page.name
)
def test_links_lead_somewhere_in_the_repository(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    paths = [page.relative_to(REPOSITORY) for page in MANUAL]
    assert [path for path in paths if f"({path})" not in README.read_text()] == []
