import numpy as np
import pytest

from scalable_kpca.analysis.chart import ControlChart
from scalable_kpca.analysis.episodes import Episodes


@pytest.mark.parametrize("n_blocks", [1, 7, 400])
def test_episodes_do_not_depend_on_the_blocks(n_blocks):
    rng = np.random.default_rng(0)
    rows = np.union1d(np.flatnonzero(rng.random(50_000) < 0.07), np.arange(100, 300))
    blamed = rng.integers(3, size=(len(rows), 1))
    episodes = Episodes()
    for block in np.array_split(np.arange(len(rows)), n_blocks):
        episodes.add(rows[block], rows[block] / 2, blamed[block], np.ones((len(block), 1)), str)

    runs = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows) > 5) + 1)
    longest = max(runs, key=len)
    (found,) = episodes.largest(1)
    assert episodes.count == len(runs) > 2000
    assert (found.first_id, found.last_row) == (str(rows[longest[0]]), rows[longest[-1]])
    assert (found.n_alarms, found.peak) == (len(longest), found.last_row / 2)
    assert found.most_to_blame(3) == dict(enumerate(np.bincount(blamed[longest[:50], 0]) / 50))


def test_a_long_chart_loses_no_peak_and_shows_its_blame():
    statistic = np.ones(10_000)
    statistic[7777] = 50
    chart = ControlChart(10_000, ["flow", "heat"], limit=3)
    # The two blocks meet inside the bin of the peak.
    for rows in np.split(np.arange(10_000), [7778]):
        chart.add_rows(rows, statistic[rows], lambda row: f"t{row}")
    chart.add_alarms(np.array([7777]), np.array([[1, 0]]), np.array([[0.75, 0.25]]))

    top, bottom, _ = chart.figure("statistic", "time").axes
    assert top.lines[0].get_xydata().tolist() == [[7770, 50]]
    assert [label.get_text() for label in bottom.get_yticklabels()] == ["heat", "flow"]
    assert bottom.images[0].get_array()[:, 777].tolist() == [75, 25]
    assert all(each.get_text() == f"t{each.get_position()[0]}" for each in bottom.get_xticklabels())
