import math
import time

from mdsan_ros.nodes.frame_queue import FrameQueue


def make_filled_queue(item_count, **options):
    queue = FrameQueue(**options)
    for item in range(item_count):
        queue.put(item)
    return queue


def test_put_drops_oldest_items_beyond_capacity():
    queue = make_filled_queue(5, capacity=3, max_delay_s=math.inf)
    assert [queue.get() for _ in range(3)] == [2, 3, 4]
    assert queue.dropped_count == 2


def test_get_skips_to_newest_item_after_max_delay():
    queue = make_filled_queue(5, max_delay_s=0.01)
    time.sleep(0.02)
    assert (queue.get(), queue.dropped_count, len(queue)) == (4, 4, 0)


def test_get_returns_none_after_close():
    queue = make_filled_queue(1)
    queue.close()
    assert queue.get() is None
