import pytest

JOB = """
    from mr_cli import param
    VALUES = {name: param(name, "default") for name in "abcdef"}

    def map(name, data):
        return VALUES
"""


@pytest.fixture
def configured(project):
    project.input("a", "")
    project.job(JOB)
    return project


def test_each_source_beats_the_weaker_ones(configured):
    configured.write(
        "mrun.toml",
        """
        set = {a = "top", b = "top", c = "top", d = "top", e = "top"}
        job.job.set = {b = "job", c = "job", d = "job", e = "job"}
        job.other.set = {a = "other"}
        profile.debug.set = {c = "profile", d = "profile", e = "profile"}
        profile.cloud.cluster = "unused"
        """,
    )
    configured.env |= {"MRUN_PROFILE": "debug", "MRUN_SET": "d=variable e=variable"}
    configured.run("--set", "e=flag")
    sources = ["top", "job", "profile", "variable", "flag", "default"]
    assert configured.results() == dict(zip("abcdef", sources))


def test_paths_in_the_file_start_at_the_root(configured, tmp_path):
    configured.write("data/b", "")
    configured.write("mrun.toml", 'input = "data"\noutput = "out"\nquiet = true\nworkers = 1\n')
    assert configured.mrun(configured.root / "jobs/job.py", cwd=tmp_path).stderr == ""
    assert (configured.root / "out/job/a.json").exists()


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("wrokers = 2", "wrokers in mrun.toml is not known. Did you mean workers?"),
        ("[profile.x]\nmemory = 'lots'", "memory in [profile.x] of mrun.toml: expected a size"),
        ("[jobs.job]\nfull = true", "Did you mean job?"),
        ("job.job.profile = 'clod'\n[profile.cloud]", "no [profile.clod]. Did you mean cloud?"),
        ("set = 5", "expected NAME=VALUE"),
        ("workers =", "cannot read mrun.toml"),
    ],
)
def test_a_fault_in_the_file_is_named(configured, toml, message):
    configured.write("mrun.toml", toml)
    assert message in configured.fail(status=2)


def test_a_fault_in_a_flag_or_a_variable_is_named(configured):
    assert "at least 1" in configured.fail("-j", "0", status=2)
    assert "expected a folder" in configured.fail("--input", "", status=2)
    configured.env["MRUN_WORKERS"] = "many"
    assert "MRUN_WORKERS: expected" in configured.fail(status=2)
    configured.env["MRUN_WORKER"] = "1"
    assert "Did you mean MRUN_WORKERS?" in configured.fail(status=2)


def test_a_misspelt_job_table_is_refused(configured):
    configured.job(JOB, "wordcount")
    configured.write("mrun.toml", "[job.wordcount2]\n[job.wordcuont]\n")
    assert "Did you mean wordcount?" in configured.fail(job="wordcount", status=2)
    configured.job(JOB, "wordcuont")
    configured.run(job="wordcount")
