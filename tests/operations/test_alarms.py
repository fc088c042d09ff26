import asyncio
import time

from optimist.engine.alarms import Alarms


def test_an_alarm_rings_though_every_turn_of_the_loop_is_long():
    async def turns_until_it_rings():
        rang, cancelled = asyncio.Event(), asyncio.Event()
        alarms = Alarms()
        alarms.set(cancelled.set, 0.01)
        alarms.set(rang.set, 0.01)
        alarms.cancel(cancelled.set)
        for _ in range(8):
            time.sleep(0.06)  # noqa: ASYNC251
            await asyncio.sleep(0)
        return rang.is_set(), cancelled.is_set()

    assert asyncio.run(turns_until_it_rings()) == (True, False)
