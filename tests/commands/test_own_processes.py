"""Jobs that start processes and threads of their own. CI runs these on the newest Python too."""

import pytest


@pytest.mark.parametrize("method", [None, "spawn", "forkserver"])
def test_a_process_pool_sees_the_job_as_its_worker_does(project, method):
    project.input("a", "2")
    project.job("def map(name, data): return 'offset', 100", "offsets")
    project.job("def double(number): return 2 * number", "helper")
    project.job(
        f"""
        import copy, sys
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context
        from helper import double
        from mr_cli import param, results
        FORMAT, OUTPUT = "json", "jsonl"
        SCALE, OFFSETS = param("scale", 1), results("offsets.py")
        def work(number):
            return double(number) * SCALE + OFFSETS["offset"]
        def map(name, number):
            assert type(copy.deepcopy(sys.argv)[0]) is str
            with ProcessPoolExecutor(1, get_context({method!r})) as pool:
                return name, pool.submit(work, number).result()
        """,
        "my-job",
    )
    assert project.mrun("my-job", "-q", "--set", "scale=10").stderr == ""
    assert project.results("my-job") == {"a": 140}
    if method == "spawn":
        assert '"a" -> 112' in project.mrun("try", "my-job", "--set", "scale=3").stdout


@pytest.mark.parametrize(("answer", "status"), [("name, 1", 0), ("1 / 0", 1)])
def test_try_does_not_wait_for_a_jobs_threads_or_processes(project, answer, status):
    project.input("a", "")
    project.job(f"""
        import multiprocessing, threading, time
        def map(name, data):
            multiprocessing.Process(target=time.sleep, args=[600]).start()
            threading.Thread(target=threading.Event().wait).start()
            return {answer}
    """)
    done = project.mrun("try", "job", status=status, timeout=60)
    assert "ZeroDivisionError" in done.stderr if status else "1 result" in done.stdout
