"""A model test: random histories of edits and runs, checked against a plain MapReduce.

`rules` holds the edits, `machine` runs and checks after them, `model` says what to expect, `jobs`
and `inputs` write the project's files, and `adapter` alone imports mrun's internals.
"""

import pytest

pytest.register_assert_rewrite("histories.machine", "histories.model")
