import shutil

import pytest
from harness import REPOSITORY, Project, visible_files

# The jobs that these come after are run with them.
EXAMPLES = ["access_log", "bestsellers", "graph_diff", "paintings", "restock", "top_words"]


def test_a_new_project_runs_at_once(project):
    assert "cd 'my words'" in project.mrun("init", "my words").stderr
    project.mrun("jobs/pokemon.py", cwd=project.root / "my words")
    assert len(visible_files(project.root / "my words/fs/result")) == 18
    assert [path.name for path in (project.root / "my words/jobs").iterdir()] == ["pokemon.py"]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_comes_with_all_that_it_needs(project, example, tmp_path):
    """Its results equal those in a copy of every job and every sample."""
    assert project.mrun("init", "-q", "--example", example).stderr == ""
    whole = Project(tmp_path / "whole")
    whole.copy_examples()
    shutil.copytree(REPOSITORY / "fs_map", whole.root / "fs_map", dirs_exist_ok=True)
    assert project.run(job=example)["digest"] == whole.run(job=example)["digest"]
    assert project.published() == whole.published() != {}
    assert not (project.root / "jobs/pokemon.py").exists()
    assert not (project.root / "fs_map/pokemon").exists()


def test_nothing_is_overwritten(project):
    mine = project.job("mine", "wordcount")
    assert "1 of its files" in project.mrun("init", "--example", "wordcount").stderr
    assert mine.read_text() == "mine"


def test_an_unknown_example_lists_the_known_ones(project):
    message = project.mrun("init", "--example", "nothing", status=2).stderr
    assert all(path.stem in message for path in (REPOSITORY / "jobs").glob("*.py"))
