import pytest

from tests.faults.offers_soak import soak


@pytest.mark.slow
async def test_each_task_is_done_once_or_fails_with_its_reason(tmp_path):
    happened = await soak(tmp_path, 40)
    assert happened["done"] + happened["failed"] == 40
    assert all(happened[each] for each in ("failed", "kills", "hub restarts", "spent budgets")), happened
