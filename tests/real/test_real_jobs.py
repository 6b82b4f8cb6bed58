"""Jobs as people write them, with real libraries: each is redone when it must be, and only then."""

from datetime import timedelta

from real_jobs import clocks, definitions, files, idle, libraries
from real_jobs.case import each_of
from real_jobs.row import Row

ON_THE_REDUCE_SIDE = """
    from datetime import datetime
    def map(name, data): return name, 1
    def reduce(key, values):
        now = datetime.now()
        return f"{now:%Y-%m-%d}"
"""


@each_of(libraries.ROWS + files.ROWS + definitions.ROWS + clocks.ROWS)
def test_a_change_reaches_the_result_and_then_the_job_rests(case):
    case.check_that_the_change_is_seen()


@each_of(idle.ROWS)
def test_what_a_result_does_not_depend_on_causes_no_work(case):
    case.check_that_the_change_causes_no_work()


@each_of([Row("date", "from datetime import date", "str(date.today())", later=timedelta(days=1))])
def test_a_new_day_names_the_line_and_leaves_map_alone_if_only_reduce_reads_it(case):
    project = case.project
    project.job(ON_THE_REDUCE_SIDE, "later")
    for job in ("job", "later"):
        project.run(job=job)
    case.change()
    reason = project.run()["reason"]
    assert reason.startswith("the date, which jobs/job.py:5 reads, changed, so every input is")
    assert "To stay incremental" in reason
    report = project.run(job="later")
    assert (report["mapped"], report["reduced"]) == (0, 1)
    assert project.results("later") == {"orders.txt": "2061-03-02"}
