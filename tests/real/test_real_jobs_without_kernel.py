"""The real jobs again, seen as they are on macOS."""

import pytest
from real_jobs import clocks, definitions, files, idle, libraries
from real_jobs.case import each_of


@pytest.fixture
def project(project):
    project.env["MRUN_NO_KERNEL"] = "1"
    return project


@each_of(libraries.ROWS + files.ROWS + definitions.ROWS + clocks.ROWS)
def test_a_change_reaches_the_result_and_then_the_job_rests(case):
    case.check_that_the_change_is_seen()


@each_of(idle.ROWS)
def test_what_a_result_does_not_depend_on_causes_no_work(case):
    case.check_that_the_change_causes_no_work()
