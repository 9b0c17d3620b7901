"""Training on a text of any size, within a budget of memory.

1. `runs.py` cuts the text into parts that fit, and counts each with the ordinary counter. That
   gives a sorted *run* of n-grams for each part and order.
2. `runs.py` merges an order's runs in *blocks*. A block is a range of whole contexts, so it holds
   all that the sums over a context need.
3. `estimation.py` smooths each block with the ordinary formulas, and appends it to `table.py`'s.

An n-gram hw also needs its suffix h′w, which is in some other block. But every run that has hw has
h′w too. So values pass between orders through the runs, each of which fits in memory.
"""
