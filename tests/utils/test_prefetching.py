import threading

import pytest

from capsnet_monai.utils.prefetching import one_ahead


def test_all_items_come_in_order_even_those_that_are_false():
    assert list(one_ahead([0, None, [], 3])) == [0, None, [], 3]


def test_the_next_item_is_made_before_it_is_asked_for_and_no_further_one():
    made = [threading.Event() for _ in range(3)]
    items = one_ahead(event.set() for event in made)
    next(items)
    assert made[1].wait(60)
    items.close()
    assert not made[2].is_set()


def test_an_error_reaches_the_caller_in_its_turn():
    items = one_ahead(1 / number for number in (1, 0))
    assert next(items) == 1
    with pytest.raises(ZeroDivisionError):
        next(items)
