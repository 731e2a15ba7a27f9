"""The tuning loop: asks a strategy for a plan, has it made, and records the result."""

import abc
import logging
from typing import ClassVar, Generic

from hedgerow.errors import RunError, UserError
from hedgerow.tuning.journal import Candidate, Journal, P, R

logger = logging.getLogger(__name__)

_MOST_FAILURES_IN_A_ROW = 3


class Strategy(abc.ABC, Generic[P, R]):
    """Decides which candidates the loop tries, makes them, and picks the best."""

    journal: Journal[P, R]

    survives: ClassVar[type[Exception]] = Exception
    """The errors that cost only their own candidate, once there is a best one to fall back on."""

    @abc.abstractmethod
    def propose(self) -> P | None:
        """The next plan, which may be the journal's unfinished one. None ends the loop."""

    @abc.abstractmethod
    def make(self, plan: P) -> R:
        """Trains and measures a candidate, going on from whatever a stopped process left."""

    @abc.abstractmethod
    def best(self) -> Candidate[P, R] | None:
        """The candidate to keep if the loop ended now."""

    def describe(self, candidate: Candidate[P, R]) -> str:
        """A line for the log, on a candidate that has just been made."""
        return ""

    def publish(self, best: Candidate[P, R]) -> object:
        """Leaves `best` where the user looks for the outcome, in case the process is stopped."""
        return None


def run(strategy: Strategy[P, R]) -> Candidate[P, R]:
    """Tries candidates until the strategy proposes no more, and returns the best."""
    journal, failures = strategy.journal, 0
    if journal.attempts:
        logger.info("Going on after %d finished candidates.", len(journal.attempts))
    with journal.keeping_time():
        while failures < _MOST_FAILURES_IN_A_ROW and (plan := strategy.propose()):
            failures = 0 if _attempt(strategy, plan) else failures + 1
            if best := strategy.best():
                strategy.publish(best)
    if failures == _MOST_FAILURES_IN_A_ROW:
        logger.warning("No more candidates are tried, after %d failures in a row.", failures)
    best = strategy.best()
    assert best is not None, "a strategy that has nothing to keep raises its own error"
    return best


def reason_for(error: Exception) -> str:
    """One line on why a candidate failed."""
    is_ours = isinstance(error, UserError | RunError)
    text = str(error) if is_ours else f"{type(error).__name__}: {error}"
    return " ".join(text.split())[:500]


def _attempt(strategy: Strategy[P, R], plan: P) -> bool:
    journal = strategy.journal
    journal.begin(plan)
    try:
        result = strategy.make(plan)
    except strategy.survives as error:
        if strategy.best() is None:
            raise
        logger.debug("Where it failed:", exc_info=True)
        logger.warning("The candidate %s failed: %s", plan, reason_for(error))
        journal.add_failure(plan, f"failed: {reason_for(error)}")
        return False
    if line := strategy.describe(journal.add(plan, result)):
        logger.info("%s %.1f minutes are left.", line, max(journal.clock.seconds_left, 0) / 60)
    return True
