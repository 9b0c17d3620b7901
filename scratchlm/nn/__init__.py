"""Layers with hand-written backward passes, optimisers, and the gradient checker."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.fused.attention import FusedAttention as FusedAttention
    from scratchlm.fused.recurrent import GRU as GRU, LSTM as LSTM, RNN as RNN
    from scratchlm.fused.twins import fuse as fuse
    from scratchlm.nn.gradient_check import check_gradients as check_gradients
    from scratchlm.nn.gradients import Gradients as Gradients
    from scratchlm.nn.layer import Layer as Layer
    from scratchlm.nn.layers.attention import Attention as Attention
    from scratchlm.nn.layers.cell import Cell as Cell
    from scratchlm.nn.layers.dropout import Dropout as Dropout
    from scratchlm.nn.layers.embedding import Embedding as Embedding
    from scratchlm.nn.layers.gelu import GELU as GELU
    from scratchlm.nn.layers.gru_cell import GRUCell as GRUCell
    from scratchlm.nn.layers.layer_norm import LayerNorm as LayerNorm
    from scratchlm.nn.layers.learned_positions import LearnedPositions as LearnedPositions
    from scratchlm.nn.layers.linear import Linear as Linear
    from scratchlm.nn.layers.log_softmax import LogSoftmax as LogSoftmax
    from scratchlm.nn.layers.lstm_cell import LSTMCell as LSTMCell
    from scratchlm.nn.layers.recurrent import Recurrent as Recurrent
    from scratchlm.nn.layers.relu import ReLU as ReLU
    from scratchlm.nn.layers.rms_norm import RMSNorm as RMSNorm
    from scratchlm.nn.layers.rnn_cell import RNNCell as RNNCell
    from scratchlm.nn.layers.rotary_positions import RotaryPositions as RotaryPositions
    from scratchlm.nn.layers.self_attention import SelfAttention as SelfAttention
    from scratchlm.nn.layers.sequential import Sequential as Sequential
    from scratchlm.nn.layers.sigmoid import Sigmoid as Sigmoid
    from scratchlm.nn.layers.stack import Stack as Stack
    from scratchlm.nn.layers.swiglu import SwiGLU as SwiGLU
    from scratchlm.nn.layers.tanh import Tanh as Tanh
    from scratchlm.nn.layers.transformer_block import TransformerBlock as TransformerBlock
    from scratchlm.nn.losses.nll import NegativeLogLikelihood as NegativeLogLikelihood
    from scratchlm.nn.losses.softmax_output import SoftmaxOutput as SoftmaxOutput
    from scratchlm.nn.optimizers.adam import Adam as Adam
    from scratchlm.nn.optimizers.sgd import SGD as SGD
    from scratchlm.nn.parameter import Parameter as Parameter

__getattr__, __dir__, __all__ = lazy_exports(__name__)
