import subprocess
import sys
import textwrap

import pytest
from harness import PYTHON

import mr_cli

TOTALS = """
    from dataclasses import dataclass
    from mr_cli import param

    INPUT = "*.csv"
    FORMAT = "csv"
    ENCODING = "cp1252"
    COLUMNS = {"item": str, "units": int}
    SCALE = param("scale", 1)

    @dataclass
    class Total:
        units: int

    def map(name, row):
        return row["item"], row["units"]

    def reduce(item, units):
        return Total(sum(units) * SCALE)
"""
SHARES = """
    from dataclasses import dataclass
    from mr_cli import results

    INPUT = "*.txt"
    FORMAT = "lines"
    TOTALS = dict(results("totals.py"))

    @dataclass
    class Share:
        units: int

    def map(name, item):
        return item, Share(TOTALS[item].units)
"""


@pytest.fixture
def shop(project, monkeypatch):
    project.input("a.csv", "item,units\nfig,1\nfig,2\npear,5\n")
    project.job(TOTALS, "totals")
    monkeypatch.chdir(project.root)
    return project


def python(project, *arguments, cwd=None):
    options = {"cwd": cwd or project.root, "env": project.env, "timeout": 120}
    done = subprocess.run([PYTHON, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_run_gives_a_report_and_results_give_typed_values(shop):
    with pytest.raises(mr_cli.MrunError, match="no results yet"):
        mr_cli.results("totals")
    report = mr_cli.run("jobs/totals.py", workers=1, set={"scale": 2})
    assert (report.mapped, report["results"]) == (1, 2)
    totals = mr_cli.results("totals")
    assert (len(totals), totals["fig"].units, "kiwi" in totals) == (2, 6, False)
    assert totals == mr_cli.results(shop.root / "jobs/totals.py")
    assert "totals" not in sys.modules
    with pytest.raises(TypeError):
        totals["fig"] = 1
    with pytest.raises(mr_cli.MrunError, match="Did you mean workers"):
        mr_cli.run("totals", worker=1)


def test_a_script_needs_no_main_guard_and_gets_its_own_classes(shop, tmp_path):
    shop.input("a.txt", "fig\n")
    shop.job(SHARES, "shares")
    script = """
        import pathlib, mr_cli
        job = pathlib.Path(__file__).parent / "jobs/shares.py"
        mr_cli.run(job)
        print(dict(mr_cli.results(job)))
        from jobs.totals import Total
        print(mr_cli.results(job.with_stem("totals"))["fig"] == Total(3))
    """
    path = shop.write("script.py", textwrap.dedent(script))
    assert python(shop, path, cwd=tmp_path) == "{'fig': Share(units=3)}\nTrue\n"


def test_simulate_serves_a_users_pytest(shop):
    test = """
        from jobs import totals
        from mr_cli import simulate

        def test_totals():
            rows = [{"item": "café", "units": 2}, {"item": "café", "units": 3}]
            assert simulate(totals, {"x.csv": rows}) == {"café": totals.Total(5)}
    """
    shop.write("test_totals.py", textwrap.dedent(test))
    shop.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    python(shop, "-m", "pytest", "-q")


def test_simulate_keeps_out_of_the_projects_places(shop, monkeypatch):
    shop.job(SHARES, "shares")
    shop.write("mrun.toml", 'output = "out"\nstore = "segments"\ncluster = "none"\nset.scale = 10')
    monkeypatch.setenv("MRUN_INPUT", str(shop.root / "fs_map"))
    before = set(shop.root.rglob("*"))
    shares = mr_cli.simulate("shares", {"x.csv": "item,units\nkiwi,4\n", "x.txt": ["kiwi"]})
    assert {item: share.units for item, share in shares.items()} == {"kiwi": 40}
    assert set(shop.root.rglob("*")) == before


def test_simulate_reports_faults(shop):
    assert mr_cli.simulate("totals", {}) == {}
    with pytest.raises(mr_cli.MrunError, match="does not match INPUT"):
        mr_cli.simulate("totals", {"x.json": {}})
    with pytest.raises(mr_cli.MrunError, match=r"x\.csv:2"):
        mr_cli.simulate("totals", {"x.csv": [("item", "units"), ("fig", "many")]})
