"""A client for Optimist that never fails a page. It loads none of the server's dependencies.

from optimist.client import Client

optimist = Client("http://127.0.0.1:8000")
decision = optimist.choose("hero", default="a")
optimist.reward_later(decision)
"""

from optimist.client.asynchronous import AsyncClient
from optimist.client.results import ClientError, Decision, Outcome, Rank
from optimist.client.synchronous import Client

__all__ = ["AsyncClient", "Client", "ClientError", "Decision", "Outcome", "Rank"]
