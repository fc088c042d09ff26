import asyncio
import time

from optimist.engine.timers import Alarms


def test_an_alarm_rings_though_every_turn_of_the_loop_is_long():
    async def turns_until_it_rings():
        rang, cancelled, due = [], [], time.monotonic() + 0.01
        alarms = Alarms()
        alarms.set(cancelled.append, due)
        alarms.set(rang.append, due)
        alarms.cancel(cancelled.append)
        for _ in range(8):
            time.sleep(0.06)  # noqa: ASYNC251
            await asyncio.sleep(0)
        return len(rang), len(cancelled)

    assert asyncio.run(turns_until_it_rings()) == (1, 0)
