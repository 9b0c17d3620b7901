"""The names in `nn` that lead to compiled code. Using one of them imports Numba."""

from scratchlm.fused.attention import FusedAttention
from scratchlm.fused.recurrent import GRU, LSTM, RNN
from scratchlm.fused.twins import fuse

__all__ = ["GRU", "LSTM", "RNN", "FusedAttention", "fuse"]
