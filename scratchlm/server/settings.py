"""Where the server listens, who may use it, and how much they may ask for."""

import os
from dataclasses import dataclass, field
from ipaddress import ip_address

from scratchlm._support.settings import Settings, setting
from scratchlm.errors import SettingsError, option
from scratchlm.inference.engine import BATCH_SIZE

KEY_VARIABLE = "SCRATCHLM_API_KEY"
"""The key has no flag, because every user of a machine can read a command line."""


@dataclass(frozen=True)
class Serving(Settings):
    """A row is one choice of a request: `n` of them for each prompt."""

    host: str = setting("127.0.0.1", f"the address; any but this machine's needs ${KEY_VARIABLE}")
    port: int = setting(8000, "the port; 0 picks a free one", at_least=0, at_most=65535)
    batch_size: int = setting(BATCH_SIZE, "how many rows are written at once", at_least=1)
    max_queue: int = setting(256, "how many more rows may wait", at_least=1)
    max_tokens: int = setting(4096, "the most new tokens that a row may ask for", at_least=1)
    key: str = field(default_factory=lambda: os.environ.get(KEY_VARIABLE, "").strip(), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.key and not is_loopback(self.host):
            raise SettingsError(
                f"other machines could reach {option('host', self.host)}, so it needs a key: "
                f"set the environment variable {KEY_VARIABLE} to a long random text"
            )


def is_loopback(host: str) -> bool:
    """Whether this can only mean this machine. No name is looked up, as its owner could lie."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
