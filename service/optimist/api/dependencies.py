"""What FastAPI hands to the routes."""

from typing import Annotated

from fastapi import Depends, Path, Request

from optimist import limits
from optimist.engine.engine import Engine
from optimist.schema.fields import NAME_PATTERN


async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


TheEngine = Annotated[Engine, Depends(_engine)]
NameInPath = Annotated[str, Path(pattern=NAME_PATTERN, max_length=limits.NAME_LENGTH, examples=["hero"])]
