"""The three post-training objectives under a real `mpiexec`."""

from pathlib import Path

from numpy.testing import assert_allclose

import scratchlm
from tests.training.chats import base_model
from tests.training.test_mpi import script

RUNS = f"""
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.training import chats
scratchlm.NextToken.allows_dropout = False
def run(name, records, reward=None, **options):
    objective = reward and scratchlm.GRPO(reward, group_size=4, max_tokens=3)
    options |= dict(optimizer="sgd", lr=0.1, max_steps=3, progress=False, output=name + ending)
    scratchlm.train(scratchlm.load("base.npz"), records, objective=objective, **options)
for lora in (None, 2):
    run(f"answers{{lora}}", chats.CHATS, lora=lora)
    run(f"pairs{{lora}}", chats.PAIRS, lora=lora)
    run(f"prompts{{lora}}", chats.PROMPTS, chats.share_of_e, lora=lora)
"""
FAILS_ON_RANK_1 = """
steps = []
def reward(record, completion):
    return None if (rank, len(steps)) == (1, 2) else len(completion)
try:
    run("bad", chats.PROMPTS, reward, callback=steps.append)
except scratchlm.errors.RewardError as error:
    print("on rank 1" in str(error) or rank == 1, "the list, item" in str(error))
"""


def test_two_ranks_train_as_one_process_does_and_share_a_rewards_error(tmp_path, monkeypatch):
    base_model().save(tmp_path / "base.npz")
    done = script(tmp_path, f"ending = '.ranks.npz'{RUNS}{FAILS_ON_RANK_1}")
    assert (done.status, done.out.count("True")) == (0, 4), done.err
    assert (tmp_path / "bad.ranks.npz.checkpoint").is_file()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scratchlm.NextToken, "allows_dropout", False)  # Each rank draws its own.
    exec(f"import sys, scratchlm; ending = '.alone.npz'{RUNS}", {})
    paths = [*tmp_path.glob("*.alone.npz")]
    assert len(paths) == 6
    for path in paths:
        shared = scratchlm.load(str(path).replace(".alone.", ".ranks.")).state_dict()
        for name, value in scratchlm.load(path).state_dict().items():
            assert_allclose(shared[name], value, atol=1e-5)
