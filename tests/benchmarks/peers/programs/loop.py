"""One long tool loop in each library. Its tool holds it still between rounds."""

import os
import queue
import threading
import time

from ...mock import ANSWER

QUESTION = "Look up blue until you are sure."
TURN = 200
TURNS_A_ROUND = 3


def quoth(model, lookup, limit, kind="OpenAIAPI"):
    from quoth import Session, providers

    provider = getattr(providers, kind)(model, base_url=os.environ["OPENAI_BASE_URL"])
    return Session(provider=provider, tools=[lookup]).run(QUESTION, max_turns=limit)


def quoth_chat(model, lookup, limit):
    return quoth(model, lookup, limit, "OpenAICompatibleAPI")


def awaitable(function):
    """For the libraries that would pay for a thread to call a sync tool."""

    async def lookup(key: str) -> str:
        """Look up a colour."""
        return function(key)

    return lookup


def pydantic_ai(model, lookup, limit):
    from pydantic_ai import Agent, UsageLimits

    agent = Agent(f"openai:{model}", tools=[awaitable(lookup)])
    return agent.run_sync(QUESTION, usage_limits=UsageLimits(request_limit=limit)).output


def openai_agents(model, lookup, limit):
    from agents import Agent, Runner, function_tool

    agent = Agent(name="Looker", model=model, tools=[function_tool(awaitable(lookup))])
    return Runner.run_sync(agent, QUESTION, max_turns=limit).final_output


def langgraph(model, lookup, limit):
    from langchain.agents import create_agent

    agent = create_agent(f"openai:{model}", [lookup])
    question = {"messages": [{"role": "user", "content": QUESTION}]}
    return agent.invoke(question, {"recursion_limit": 2 * limit})["messages"][-1].text


def slick(model, lookup, limit):
    from slick import Session
    from slick.providers import OpenAIAPI

    return Session(provider=OpenAIAPI(model), tools=[lookup]).run(QUESTION, max_turns=limit)


def turns(function, rounds):
    """The rounds lie evenly around `TURN`, and the turns before them are the warm-up round."""
    first = TURN - rounds * TURNS_A_ROUND // 2
    last = first + rounds * TURNS_A_ROUND
    go, results = threading.Semaphore(0), queue.SimpleQueue()
    calls, start = 0, 0.0

    def lookup(key: str) -> str:
        """Look up a colour."""
        nonlocal calls, start
        calls += 1
        if calls >= first and (calls - first) % TURNS_A_ROUND == 0:
            results.put((time.process_time() - start) / TURNS_A_ROUND)
            go.acquire()
            start = time.process_time()
        return f"{key}: " + "a cool primary colour. " * 10

    def run():
        go.acquire()
        try:
            results.put(globals()[function](f"turns-{last}", lookup, last + 1))
        except Exception as error:
            results.put(error)

    def advance():
        go.release()
        if isinstance(result := results.get(), Exception):
            raise result
        return result

    def measure():
        seconds = advance()
        assert isinstance(seconds, float), f"The loop ended after {calls} calls."
        if calls == last:
            # The mock answers only a request that holds every result, so none was left out.
            assert (advance(), calls) == (ANSWER, last)
        return seconds

    threading.Thread(target=run, daemon=True).start()
    return measure
