"""The choice among images whose doubts are given."""

import numpy as np

from hedgerow.picking.choice import choose

NO_PAIRS = np.zeros((0, 2), int)


def test_the_most_doubted_come_first():
    doubts = np.array([[0.1], [0.9], [0.0], [0.5]])
    assert choose(doubts, np.arange(4), NO_PAIRS, 9) == [1, 3, 0, 2]


def test_a_second_class_comes_before_more_of_the_first():
    doubts = np.array([[1.0, 0], [0.9, 0], [0, 0.4]])
    assert choose(doubts, np.arange(3), NO_PAIRS, 2) == [0, 2]


def test_another_video_comes_before_more_frames_of_one():
    doubts = np.array([[1.0], [0.9], [0.7]])
    assert choose(doubts, np.array([0, 0, 1]), NO_PAIRS, 2) == [0, 2]


def test_no_two_near_copies_are_chosen_even_if_the_count_falls_short():
    doubts = np.array([[0.9], [1.0], [0.8], [0.1]])
    assert choose(doubts, np.arange(4), np.array([[0, 1], [1, 2]]), 4) == [1, 3]
