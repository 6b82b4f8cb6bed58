"""Publishes given results without starting a process, in pages of about four rows."""

from contextlib import closing

from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.protocol.shape import Shape

JOB = """
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo
FORMAT = "text"
OUTPUT = "{}"
{}
def map(name, text): return eval(text)
"""


def publish(project, pairs, output, more="", run=True, listener=None, **options):
    """`pairs` is a Python expression, and `more` is code for the job's top level."""
    path = project.job(JOB.format(output, more))
    project.input("pairs", pairs)
    if run:
        with closing(
            Session(options, Setup(listener or Listener(), shape=Shape(page_rows=4)))
        ) as session:
            session.executor = lambda stage: Inline()
            return session.run(str(path))
