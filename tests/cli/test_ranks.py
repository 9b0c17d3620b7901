"""The ranks of one host share a text. Threads stand in for the processes."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

from numpy.testing import assert_array_equal

from scratchlm import Corpus
from scratchlm._support.mapping import MappedFile
from scratchlm.cli.ranks import shared_corpus
from tests.contract import TEXT

HOSTS = ["a", "b", "a", "a", "b"]


class ThreadRanks(threading.local):
    size, barrier, values = (
        len(HOSTS),
        threading.Barrier(len(HOSTS), timeout=60),
        [None] * len(HOSTS),
    )

    def gather(self, value):
        self.values[self.rank] = value
        self.barrier.wait()
        values = list(self.values)
        self.barrier.wait()
        return values


def test_one_rank_of_each_host_reads_and_all_map_its_file(tmp_path, monkeypatch):
    ranks, readers, expected = ThreadRanks(), [], Corpus.from_text(TEXT)
    monkeypatch.setattr(socket, "gethostname", lambda: HOSTS[ranks.rank])

    def read():
        readers.append(ranks.rank)
        return expected

    def run(rank):
        ranks.rank = rank
        corpus = shared_corpus(read, ranks, None, {}, tmp_path)
        assert isinstance(corpus.ids.base, MappedFile)
        assert corpus.vocabulary == expected.vocabulary
        assert_array_equal(corpus.ids, expected.ids)

    with ThreadPoolExecutor(len(HOSTS)) as pool:
        list(pool.map(run, range(len(HOSTS))))
    assert sorted(readers) == [0, 1]
    assert not list(tmp_path.iterdir())
