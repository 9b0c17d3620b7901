"""`serve`: a model behind an HTTP API."""

import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from scratchlm.cli.options import add_model, add_threads, load_model, print_json
from scratchlm.cli.parser import Parser, given
from scratchlm.errors import import_extra
from scratchlm.server.settings import Serving


def add_serve(parser: Parser) -> None:
    add_model(parser)
    add_threads(parser)
    parser.add_settings(Serving(), "server")
    parser.set_defaults(run=_serve)


def _serve(args: Namespace) -> None:
    settings = Serving(**given(args, Serving))  # It may refuse, before a large model is loaded.
    for module in ("starlette", "uvicorn"):
        import_extra(module, "serve")
    from scratchlm.server.app import Server

    server = Server(load_model(args), Path(args.model).name or "model", **asdict(settings))
    if args.json:
        print_json({"url": server.url, "model": server.name})
        sys.stdout.flush()
    server.run()
