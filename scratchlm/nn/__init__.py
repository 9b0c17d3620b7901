"""Layers with hand-written backward passes, optimisers, and the gradient checker."""

from typing import TYPE_CHECKING

from scratchlm._lazy import lazy_exports

if TYPE_CHECKING:
    from scratchlm.nn.attention import Attention as Attention
    from scratchlm.nn.cell import Cell as Cell
    from scratchlm.nn.dropout import Dropout as Dropout
    from scratchlm.nn.embedding import Embedding as Embedding
    from scratchlm.nn.fused_attention import FusedAttention as FusedAttention
    from scratchlm.nn.fused_recurrent import LSTM as LSTM, RNN as RNN
    from scratchlm.nn.gradient_check import check_gradients as check_gradients
    from scratchlm.nn.gradients import Gradients as Gradients
    from scratchlm.nn.layer import Layer as Layer, Parameter as Parameter
    from scratchlm.nn.linear import Linear as Linear
    from scratchlm.nn.log_softmax import LogSoftmax as LogSoftmax
    from scratchlm.nn.lstm_cell import LSTMCell as LSTMCell
    from scratchlm.nn.nll import NegativeLogLikelihood as NegativeLogLikelihood
    from scratchlm.nn.optimizers import SGD as SGD, Adam as Adam
    from scratchlm.nn.recurrent import Recurrent as Recurrent
    from scratchlm.nn.rnn_cell import RNNCell as RNNCell
    from scratchlm.nn.sequential import Sequential as Sequential
    from scratchlm.nn.sigmoid import Sigmoid as Sigmoid
    from scratchlm.nn.softmax_output import SoftmaxOutput as SoftmaxOutput
    from scratchlm.nn.stack import Stack as Stack
    from scratchlm.nn.tanh import Tanh as Tanh

__getattr__, __dir__, __all__ = lazy_exports(__name__)
