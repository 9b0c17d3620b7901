"""One run for vectors.py: SIDE METHOD TEXT EPOCHS OUTPUT. Prints the seconds spent training.

For gensim those are the seconds in `train`, after its vocabulary is built. For scratchlm they are
all of `train_vectors`, inside the real command: building its tables and loading its kernels too.
"""

import json
import sys
import time

SIZE, WINDOW, NEGATIVE, MIN_COUNT, SAMPLE, THREADS = 100, 5, 5, 5, 1e-4, 2
RATES = {"skipgram": 0.025, "cbow": 0.05}


def timed(function):
    def run(*arguments, **options):
        started = time.perf_counter()
        result = function(*arguments, **options)
        print(json.dumps({"seconds": time.perf_counter() - started}))
        return result

    return run


def ours(method, text, epochs, output):
    from scratchlm import vectors
    from scratchlm.cli.main import main

    vectors.train_vectors = timed(vectors.train_vectors)
    flags = (
        f"--embedding {SIZE} --window {WINDOW} --negative {NEGATIVE} --min-count {MIN_COUNT} "
        f"--sample {SAMPLE} --threads {THREADS} --lr {RATES[method]} --epochs {epochs} "
        "--tokenizer whitespace"
    )
    sys.exit(main(["train", method, text, "-o", output, *flags.split()]))


def gensim(method, text, epochs, output, from_file):
    from gensim.models.word2vec import LineSentence, Word2Vec

    model = Word2Vec(
        sg=method == "skipgram",
        vector_size=SIZE,
        window=WINDOW,
        negative=NEGATIVE,
        min_count=MIN_COUNT,
        sample=SAMPLE,
        workers=THREADS,
        alpha=RATES[method],
    )
    source = {"corpus_file": text} if from_file else {"corpus_iterable": list(LineSentence(text))}
    model.build_vocab(**source)
    sizes = {"total_examples": model.corpus_count, "total_words": model.corpus_total_words}
    timed(model.train)(**source, **sizes, epochs=int(epochs))
    model.wv.save_word2vec_format(output, binary=True)


if __name__ == "__main__":
    side, *arguments = sys.argv[1:]
    if side == "ours":
        ours(*arguments)
    else:
        gensim(*arguments, from_file=side == "gensim-file")
