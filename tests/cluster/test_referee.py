from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from selfevolve.cluster.referee import Referee, Ticket
from selfevolve.models.limits import Purse

CAP, SLOTS = 10.0, 3


@settings(max_examples=200)
@given(st.randoms(use_true_random=False), st.integers(0, 150))
def test_no_order_of_calls_and_deaths_passes_a_limit_or_strands_a_call(random, steps):
    answers, numbers, paid = [], count(), 0.0
    referee = Referee(Purse(CAP), lambda _, message: answers.append(message))
    wanting, slotted, flying = {}, {}, {}  # a call's reservation, by the ticket that it waits or flies on

    def hear():
        while answers:
            answer = answers.pop(0)
            ticket = Ticket(answer["seat"], answer["number"])
            if ticket in wanting:
                slotted[money := Ticket(ticket.seat, next(numbers))] = (ticket, wanting.pop(ticket))
                referee.reserve(money, slotted[money][1])
            elif ticket in slotted and "capped" in answer:
                assert not flying
                referee.exit(slotted.pop(ticket)[0], "endpoint")
            elif ticket in slotted:
                flying[ticket] = slotted.pop(ticket)
        assert len(flying) + len(slotted) <= SLOTS
        assert paid + sum(usd for _, usd in flying.values()) <= CAP + 1e-9

    def land():
        nonlocal paid
        slot, reserved = flying.pop(ticket := random.choice([*flying]))
        paid += (usd := reserved * random.random())
        referee.settle(ticket, usd)
        referee.exit(slot, "endpoint")

    for _ in range(steps):
        seat, action = random.choice("abc"), random.choice(["call"] * 5 + ["land"] * 4 + ["die"])
        if seat not in referee.workers:
            referee.join(Ticket(seat, -1), "worker")
        if action == "call":
            wanting[ticket := Ticket(seat, next(numbers))] = random.uniform(0.1, 3)
            referee.enter(ticket, "endpoint", SLOTS)
        elif action == "land" and flying:
            land()
        elif action == "die":
            paid += sum(usd for ticket, (_, usd) in flying.items() if ticket.seat == seat)
            wanting, slotted, flying = (
                {t: v for t, v in d.items() if t.seat != seat} for d in (wanting, slotted, flying)
            )
            referee.leave(seat)
        hear()
    while flying:
        land()
        hear()
    assert (wanting, slotted) == ({}, {})
    assert referee.standing().billed == pytest.approx(paid)
