"""What a seed decides."""

import pytest

from chaos.plan import FULL, SHORT, Fault, make_plan


def test_a_seed_repeats_its_plan_and_no_other():
    assert make_plan(7, SHORT, list(Fault)) == make_plan(7, SHORT, list(Fault))
    assert make_plan(7, SHORT, list(Fault)) != make_plan(8, SHORT, list(Fault))


@pytest.mark.parametrize("form", [SHORT, FULL])
def test_a_plan_has_every_fault_and_all_of_its_jobs(form):
    acts = make_plan(1, form, list(Fault)).acts
    assert {fault for act in acts for fault in act.faults} == set(Fault)
    assert len({job.id for act in acts for jobs in act.submissions for job in jobs}) == form.jobs
