"""A learning rate that warms up and then decays, for a training loop of your own."""

import math


def warmup_cosine(
    step: int, peak: float, warmup_steps: int, total_steps: int, final: float = 0.0
) -> float:
    """The rate at a step: `optimizer.lr = warmup_cosine(step, …)`.

    It goes straight up from 0 to `peak` at `warmup_steps`, then along half a cosine wave down to
    `final` at `total_steps`, and stays there.
    """
    if step < warmup_steps:
        return peak * step / warmup_steps
    progress = min((step - warmup_steps) / max(total_steps - warmup_steps, 1), 1)
    return final + (peak - final) * (1 + math.cos(math.pi * progress)) / 2
