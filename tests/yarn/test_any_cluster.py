"""What can be tested from outside, on the one cluster that NEWT_TEST_ON names as `--on` would."""

import os

import pytest

import newt_yarn as newt
from tests.faults import assert_undisturbed
from tests.jobs import Count, assert_right
from tests.programs import Walk, die
from tests.support import newt_json

ON = os.environ.get("NEWT_TEST_ON")

pytestmark = [pytest.mark.skipif(not ON, reason="NEWT_TEST_ON names no cluster"), pytest.mark.timeout(1800)]


class LosesARank(Walk):
    def disturb(self, comm):
        if (comm.rank, comm.superstep, newt.context().attempt) == (1, 12, 0):
            die()


def test_the_doctor_is_content():
    assert newt_json("doctor", "--on", ON)["ok"]


def test_a_program_survives_a_lost_rank():
    assert_undisturbed(newt.run(LosesARank(), on=ON, checkpoint_every=5), recoveries=1)


def test_a_word_count(books):
    options, expected = books
    assert_right(newt.run(Count(), on=ON, workers=2, **options), expected, options["output"])
