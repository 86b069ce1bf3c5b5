import pytest

pytest.register_assert_rewrite("tests.faults.moments", "tests.faults.remains", "tests.faults.trial")
