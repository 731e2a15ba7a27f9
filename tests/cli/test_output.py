import pytest

from hedgerow.cli import output
from hedgerow.tuning.compress.summary import COLUMNS


@pytest.mark.parametrize(("score", "is_over"), [(0.6031, True), (0.6045, False), (0.62, False)])
def test_compress_says_when_the_test_data_breaks_the_budget(score, is_over, capsys):
    drops = dict.fromkeys(("drop", "drop_low", "drop_high", "drop_bound"), 0.0)
    account = {
        "candidates": [dict.fromkeys(COLUMNS, 0)],
        "winner": 1,
        "max_drop": 1.0,
        "speed_up": 6.0,
        "shrinkage": 8.0,
        "unproven": None,
        "test": {"mean_iou": score},
        "baseline_test": {"mean_iou": 0.6145},
        **drops,
    }
    output.print_compression({"compression": account, "main_metric": "mean_iou"})
    printed = capsys.readouterr().out
    assert ("over the budget" in printed, "a drop of 1.14 points" in printed) == (is_over, is_over)
