"""Long histories of edits to a job with memos, one edit at a time."""

import pytest
from memo_oracle import play


@pytest.mark.parametrize("seed", range(2))
def test_each_run_equals_one_without_kept_answers(project, tmp_path_factory, seed):
    play(project, tmp_path_factory.mktemp("oracle"), seed, steps=40, edits=1)
