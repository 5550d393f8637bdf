import asyncio
import random
import signal
import time

from quoth_inbox import Inbox


def start_together(racers):
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)


async def test_of_four_processes_that_reply_one_wins(inbox, location, ask, child):
    script = """
        pending = inbox.pending()
        print(); input()
        for channel, _ in pending:
            try:
                inbox.send(channel, sys.argv[2])
                print(channel)
            except AlreadyAnsweredError:
                pass
    """
    asked = [await ask(inbox) for _ in range(20)]
    racers = {name: child(script, location, name) for name in "abcd"}
    start_together(racers.values())
    answers = [(channel, await task) for task, channel in asked]
    wins = [(won, name) for name, racer in racers.items() for won in racer.stdout.read().split()]
    assert sorted(wins) == sorted(answers)


def test_four_processes_that_receive_get_each_message_once(inbox, location, child):
    script = """
        async def main():
            while (message := await inbox.recv(sys.argv[2])) is not None:
                print(message)
        print(); input()
        asyncio.run(main())
    """
    end = inbox.new_channel()
    racers = [child(script, location, inbox.peer(end)) for _ in range(4)]
    start_together(racers)
    for message in [*range(100), *[None] * 4]:
        inbox.send(end, message)
    shares = [[int(line) for line in racer.stdout] for racer in racers]
    assert all(share == sorted(share) for share in shares)
    assert sorted(number for share in shares for number in share) == list(range(100))


ASKER = """
    kill_at(int(sys.argv[2]), "inbox.")
    asyncio.run(inbox.request("draft", key="k", output_type=int))
"""
SENDER = """
    kill_at(int(sys.argv[2]), "inbox.")
    inbox.send(inbox.pending()[0][0], "wrong")
"""


async def test_a_kill_at_each_point_of_a_request_leaves_it_whole(inbox, location, child):
    def after_kill(script, point):
        assert child(script, location, point).wait() == -signal.SIGKILL
        return [(r.status, r.reply, bool(r.rejection)) for r in inbox.requests(None)]

    assert after_kill(ASKER, 1) == []
    assert after_kill(ASKER, 2) == [("pending", None, False)]
    assert after_kill(SENDER, 1) == [("pending", None, False)]
    assert after_kill(SENDER, 2) == [("answered", "wrong", False)]
    assert after_kill(ASKER, 3) == [("answered", "wrong", False)]
    assert after_kill(ASKER, 4) == [("pending", None, True)]
    inbox.reply(inbox.pending()[0][0], 7)
    assert await inbox.request("draft", key="k", output_type=int) == 7


CONSUMER = """
    async def main():
        while True:
            delivery = await inbox.lease(sys.argv[2], redeliver_after=0.05)
            print(delivery.message)
            delivery.ack()

    kill_at(int(sys.argv[3]), "inbox.")
    asyncio.run(main())
"""


async def test_a_consumer_that_is_killed_anywhere_loses_no_leased_message(inbox, location, child):
    end, seen, chance = inbox.new_channel(), set(), random.Random(4)
    far = inbox.peer(end)
    for number in range(100):
        inbox.send(end, number)
    for point in (1, 2, 3, 4, 0, 0):
        consumer = child(CONSUMER, location, far, point)
        if not point:
            seen.add(int(consumer.stdout.readline()))
            time.sleep(chance.uniform(0, 0.01))
            consumer.kill()
        seen.update(map(int, consumer.stdout))
        assert consumer.wait() == -signal.SIGKILL
    async with asyncio.timeout(30):
        while len(seen) < 100:
            delivery = await inbox.lease(far)
            seen.add(delivery.message)
            delivery.ack()
    assert seen == set(range(100))


async def test_a_waiter_sits_out_the_servers_restart(postgres_server, ask, child):
    with Inbox(postgres_server.url) as inbox:
        for disturb in (postgres_server.restart, postgres_server.crash):
            (early, one), (late, two) = await ask(inbox), await ask(inbox)
            inbox.reply(one, "before")
            disturb()
            child("inbox.send(sys.argv[2], 'after')", postgres_server.url, two)
            assert await asyncio.wait_for(asyncio.gather(early, late), 60) == ["before", "after"]
