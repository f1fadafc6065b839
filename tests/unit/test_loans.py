import os

import pytest

from newt_yarn.container.transports.loans import Borrower, Lender

MIB = 1 << 20


def lent(lender, borrower, fill, size=MIB):
    data = lender.allocate(size)
    data[:] = fill
    ticket = lender.lend(data.data)
    return ticket, ticket and borrower.borrow(ticket, size)


def test_a_block_is_reused_only_when_the_last_view_of_it_is_gone():
    lender, borrower = Lender(8 * MIB), Borrower(8 * MIB)
    first, borrowed = lent(lender, borrower, 1)
    view = borrowed[5:].view("i1")
    del borrowed
    second, other = lent(lender, borrower, 2)
    assert second != first
    assert (set(view), set(other)) == ({1}, {2})
    del view
    assert lent(lender, borrower, 3)[0] == first


def test_what_does_not_fit_the_budget_is_not_lent():
    lender, borrower = Lender(8 * MIB), Borrower(2 * MIB)
    kept = [lent(lender, borrower, fill) for fill in range(10)]
    assert [set(array) for ticket, array in kept if ticket] == [{fill} for fill in range(7)]
    assert lent(Lender(8 * MIB), borrower, 0, 3 * MIB) == (None, None)


def test_free_blocks_make_room_for_another_size():
    lender, borrower = Lender(8 * MIB), Borrower(8 * MIB)
    kept = [lent(lender, borrower, fill)[1] for fill in range(7)]
    del kept[1:]
    files = len(os.listdir("/proc/self/fd"))
    for _ in range(50):
        assert set(lent(lender, borrower, 9, 2 * MIB)[1][::4096]) == {9}
    assert set(kept[0]) == {0}
    assert len(os.listdir("/proc/self/fd")) <= files


def test_a_ticket_does_not_open_another_file():
    ticket, _ = lent(lender := Lender(8 * MIB), Borrower(8 * MIB), 1)
    with pytest.raises(ProcessLookupError):
        Borrower(8 * MIB).borrow(ticket._replace(inode=ticket.inode + 1), MIB)
    del lender
