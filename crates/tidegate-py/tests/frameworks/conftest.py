import asyncio

import pytest
from provider import serving

pytest.register_assert_rewrite("checks")


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    with serving() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        # The frameworks' `run_sync` leave a loop open, which `asyncio.run` would then drop.
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        yield provider
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
        asyncio.set_event_loop(None)
