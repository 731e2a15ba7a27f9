"""Lists the short runs by which `auto` chooses a backbone, an input size and a rate."""

import dataclasses
import functools
import math
from collections.abc import Iterator

from hedgerow.data.records import typical_size
from hedgerow.tasks import sizing
from hedgerow.tuning.auto import policy
from hedgerow.tuning.auto.design import B0, BACKBONES, LARGE, LARGER_INPUT, STEP_COST, Design
from hedgerow.tuning.auto.journal import Candidate, Journal, Plan
from hedgerow.tuning.auto.starter import Starter
from hedgerow.tuning.auto.survey import Survey

_OTHER_RATES = (0.4, 2.0)
# A backbone whose probe is further behind the best than this seldom catches up.
_WITHIN_REACH = 0.03
# A segmenter's larger input is behind after its trial, and needs as many steps again to lead.
_LEAST_MINUTES_TO_GROW = 5


@dataclasses.dataclass
class Contenders:
    """The small designs, and how their probes and trials have scored."""

    starter: Starter
    journal: Journal

    @functools.cached_property
    def survey(self) -> Survey:
        return Survey(self.starter, self.journal)

    def designs(self) -> Iterator[Design]:
        """Yields each backbone that is at hand, at the largest input that fits the limits."""
        listed = BACKBONES.get(self.starter.kind, ()) if self.starter.has_free_backbone else ()
        found = False
        for weights in listed:
            # A lighter backbone that sees more is the better one.
            share = 0 if weights == listed[-1] else 1 if weights == B0 else 0.5
            is_possible = self.survey.may_fit(weights) and self.starter.has_weights(weights)
            least = share * self.starter.design.area
            if is_possible and (design := self.survey.largest(weights, least)):
                found = True
                yield self._fine_enough(design)
        if not found:
            yield self._fine_enough(self.survey.first_choice())

    def _fine_enough(self, design: Design) -> Design:
        """Enlarges a segmenter's input as far as its masks need and the limits allow."""
        if self.journal.clock.minutes < _LEAST_MINUTES_TO_GROW:
            return design
        growth = 1.0
        while self.starter.is_too_coarse(growth) and (larger := self.larger(design)):
            design, growth = larger, growth * LARGER_INPUT
        return design

    def made(self, kind: str) -> list[Candidate]:
        """The small candidates of one kind that fit the limits, in the order of their making."""
        return [
            each
            for each in self.journal.trained
            if each.plan.kind == kind
            and each.plan.design.weights != LARGE
            and self.journal.fits(each.result)
        ]

    def further_probes(self) -> Iterator[Design]:
        """Yields each backbone, and then the best one at a larger input."""
        yield from self.designs()
        best = max(self.made("probe"), key=self.journal.merit).plan.design
        # Pretrained features gain from a larger input even if it adds no detail.
        if larger := self.larger(best):
            yield larger

    def probes(self) -> list[Candidate]:
        """The probes that are worth training on from. The fastest is first, and gets most steps."""
        made, merit = self.made("probe"), self.journal.merit
        least = max(map(merit, made), default=0) - _WITHIN_REACH
        near = (each for each in made if merit(each) >= least)
        return sorted(near, key=lambda each: each.result.latency_ms)

    def leader(self) -> Candidate | None:
        """The trial to go on with. A later one takes the lead only by a clear gap."""
        leader, merit = None, self.journal.merit
        for each in self.made("trial"):
            if leader is None or merit(each) > merit(leader) + policy.CLEAR_LEAD:
                leader = each
        return leader

    def further_trials(self, leader: Candidate) -> Iterator[tuple[Plan, float]]:
        """Yields the trials of other designs and then of other rates, with their steps' cost.

        The cost is a multiple of the leader's.
        """
        own, starter = leader.plan, self.starter
        if starter.can_probe:
            for probe in self.probes():
                plan = dataclasses.replace(own, design=probe.plan.design, parent=probe.plan.run)
                yield plan, probe.result.latency_ms / leader.result.latency_ms
        else:
            for design in self.designs():
                yield self._trial_at(design, leader)
            width, height = typical_size(starter.task.dataset(starter.config.task.train_data))
            is_first = own.design.area <= starter.design.area
            has_detail = width * height >= LARGER_INPUT * own.design.area
            if is_first and has_detail and (larger := self.larger(own.design)):
                yield self._trial_at(larger, leader)
        if not any("learning_rate" in key for key in starter.stated):
            for rate in _OTHER_RATES:
                yield dataclasses.replace(own, rate=rate), 1.0

    def _trial_at(self, design: Design, leader: Candidate) -> tuple[Plan, float]:
        plan = dataclasses.replace(leader.plan, design=design, parent=None)
        return plan, self._step_cost(design) / self._step_cost(leader.plan.design)

    def _step_cost(self, design: Design) -> float:
        window = self.starter.task.training_window((design.width, design.height))
        return math.prod(window) * STEP_COST.get(design.weights or "", 1.0)

    def larger(self, design: Design) -> Design | None:
        """The design at a larger input, if the limits leave room. It grows at most twice."""
        own = self.starter.design.area
        if not (self.starter.has_free_size and own <= design.area < 2 * own):
            return None
        size = sizing.input_size(design.width, design.height, LARGER_INPUT * design.area)[:2]
        return larger if self.survey.fits(larger := Design(design.weights, *size)) else None
