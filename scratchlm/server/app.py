"""The HTTP side, which runs on a thread of its own while the scheduler runs the model."""

import asyncio
import hmac
import json
import logging
import re
import socket
import time
from collections.abc import AsyncIterator
from functools import partial
from threading import Thread
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from scratchlm._support.settings import takes
from scratchlm.errors import ScratchlmError, SettingsError, option, spelling_options
from scratchlm.inference.protocol import LanguageModel, require_language_model
from scratchlm.server.requests import Json, parse
from scratchlm.server.responses import Reply
from scratchlm.server.scheduler import Job, Refusal, Scheduler, Update
from scratchlm.server.settings import Serving, is_loopback

_LARGEST_BODY, _MOST_CONNECTIONS = 1_000_000, 512


class Server:
    """Listens at `url` as soon as it is made, and answers during `run`."""

    @takes(Serving)
    def __init__(self, model: LanguageModel, name: str = "model", **options: Any) -> None:
        self.model, self.name, self.settings = (
            require_language_model(model),
            name,
            Serving(**options),
        )
        self.scheduler, self._created = Scheduler(model, self.settings), int(time.time())
        self._watchers: set[asyncio.Task[None]] = set()
        host, port = self.settings.host, self.settings.port
        family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
        try:
            self._socket = socket.create_server((host, port), family=family, backlog=1024)
        except OSError as error:
            cure = f"choose another {option('port')} or {option('host')}"
            raise SettingsError(f"cannot listen ({error.strerror}): {cure}") from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Tokens are small.
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}/v1"

    def run(self) -> None:
        """Answer requests until Ctrl-C, or until another thread calls `stop`."""
        routes = [
            Route("/v1/models", self._models),
            Route("/v1/completions", partial(self._complete, False), methods=["POST"]),
            Route("/v1/chat/completions", partial(self._complete, True), methods=["POST"]),
        ]
        handled = [Refusal, HTTPException, ClientDisconnect]
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, _error_response))
        limits: Json = {"limit_concurrency": _MOST_CONNECTIONS, "timeout_graceful_shutdown": 2}
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", **limits))
        (thread := Thread(target=server.run, args=[[self._socket]], daemon=True)).start()
        try:
            logging.getLogger(__name__).info("Serving %s at %s", self.name, self.url)
            with spelling_options(lambda name, value: name):  # A client has fields, and no flags.
                self.scheduler.run()
        finally:
            server.should_exit = True
            thread.join()

    def stop(self) -> None:
        """End `run`. Unfinished requests get an error."""
        self.scheduler.is_stopping = True

    def _check_sender(self, request: Request) -> None:
        """A web page can make its visitor's browser send requests to the visitor's own machine.

        The browser then names the page's site in Origin. If the site has also pointed its own name
        at this machine (DNS rebinding), that name is in Host. No page knows the key.
        """
        headers, key = request.headers, self.settings.key
        host = headers.get("host", "")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            raise Refusal(403, "another site's page may not use this server")
        if not key and not is_loopback(re.sub(r":\d+$", "", host).strip("[]")):
            raise Refusal(403, "with no key, the server's name must be localhost or 127.0.0.1")
        scheme, _, sent = headers.get("authorization", "").encode("latin-1").partition(b" ")
        if key and not (scheme.lower() == b"bearer" and hmac.compare_digest(sent, key.encode())):
            raise Refusal(401, "the key is missing or wrong: send Authorization: Bearer KEY")

    async def _models(self, request: Request) -> Response:
        self._check_sender(request)
        model = {"id": self.name, "object": "model", "created": self._created, "owned_by": "user"}
        return _response({"object": "list", "data": [model]})

    async def _complete(self, is_chat: bool, request: Request) -> Response:
        self._check_sender(request)
        body = await _read_json(request)
        try:
            query = await run_in_threadpool(parse, body, is_chat, self.model, self.settings)
        except (ScratchlmError, OverflowError, UnicodeError) as error:
            raise Refusal(400, str(error)) from error
        queue: asyncio.Queue[Update | Refusal] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        job = Job(query, lambda update: loop.call_soon_threadsafe(queue.put_nowait, update))
        self.scheduler.submit(job)
        self._watchers.add(watcher := asyncio.create_task(_close_with(request, job)))
        watcher.add_done_callback(self._watchers.discard)
        reply, updates = Reply(job, self.name, self.model.vocabulary), _updates(job, queue)
        if query.stream:
            return StreamingResponse(_events(reply, updates), media_type="text/event-stream")
        return _response(reply.json(sorted([update async for update in updates]), with_usage=True))


async def _read_json(request: Request) -> object:
    body = bytearray()
    async for part in request.stream():
        if len(body := body + part) > _LARGEST_BODY:
            raise Refusal(413, f"a request may have {_LARGEST_BODY:,} bytes at most")
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"the request is not JSON: {error}") from error


async def _close_with(request: Request, job: Job) -> None:
    await request.receive()  # After the body, the only message is that the exchange is over.
    job.refuse(400, "the connection was closed")


async def _updates(job: Job, queue: asyncio.Queue[Update | Refusal]) -> AsyncIterator[Update]:
    unfinished = len(job.query.prompts) * job.query.n
    while unfinished:
        if isinstance(update := await queue.get(), Refusal):
            raise update
        unfinished -= bool(update.finish_reason)
        yield update
        await asyncio.sleep(0)  # A fast model's queue is never empty, but others need a turn.


async def _events(reply: Reply, updates: AsyncIterator[Update]) -> AsyncIterator[str]:
    """Server-sent events. The status has been sent already, so an error is an event too."""
    try:
        async for update in updates:
            yield f"data: {json.dumps(reply.json([update], with_usage=False))}\n\n"
        if reply.query.stream_usage:
            yield f"data: {json.dumps(reply.json([], with_usage=True))}\n\n"
    except Refusal as refusal:
        yield f"data: {json.dumps(_error(*refusal.args))}\n\n"
    yield "data: [DONE]\n\n"


def _error(status: int, message: str) -> Json:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


async def _error_response(request: Request, error: Exception) -> Response:
    status, message = error.args if isinstance(error, Refusal) else (400, "the request was cut off")
    if isinstance(error, HTTPException):
        status = error.status_code
        message = "use GET /v1/models, POST /v1/completions or POST /v1/chat/completions"
    return _response(_error(status, message), status)


def _response(value: Json, status: int = 200) -> Response:
    return Response(json.dumps(value), status, media_type="application/json")
