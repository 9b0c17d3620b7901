from .chat import Chat as Chat
from .completion import complete as complete
from .correction import correct as correct
from .error_rate import word_error_rate as word_error_rate
from .nbest import read_nbest as read_nbest
from .rescoring import rescore as rescore
