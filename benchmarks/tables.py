"""For each name of `python -m benchmarks`, the scripts that print its figures.

The manual gives the name beside the figures, and a test holds the two together.
"""

ACCURACY = "accuracy.py --int8 --batch-sizes 4 32 --rounds 3"

TABLES = {
    "neural": ["neural.py --rounds 5"],
    "avx2": ["neural.py --rounds 5 --avx2 --precision float32"],
    "seq2seq": ["seq2seq.py"],
    "sampled": ["sampled.py"],
    "cores": ["cores.py"],
    "busy_cores": ["busy_cores.py"],
    "mpi": ["mpi.py"],
    "startup": ["startup.py"],
    "long_text": ["long_text.py"],
    "recipes": ["recipes.py"],
    "curves": ["curves.py build/curves ptb-quick ptb-fast pytorch"],
    "defaults": ["defaults.py '' '--jump-penalty 0'"],
    "scaling": ["scaling.py build/scaling"],
    "time_to_loss": ["time_to_loss.py"],
    "examples": ["examples.py"],
    "pretrained": ["pretrained.py generate score --rounds 3"],
    "pretrained_memory": ["pretrained_memory.py"],
    "quantized": [
        "quantized.py --rounds 3",
        "quantized.py speed memory --rounds 3 --model HuggingFaceTB/SmolLM2-360M",
    ],
    "posttraining": ["posttraining.py"],
    "assistant": ["assistant.py"],
    "accuracy": [
        f"{ACCURACY} --models EleutherAI/pythia-70m --samples 600 100 150",
        f"{ACCURACY} --models openai-community/gpt2 --samples 300 50 60",
    ],
    "blimp": ["blimp.py"],
    "smoothing": ["ngram_smoothing.py"],
    "ngram": ["ngram.py train score nltk", "ngram_scale.py"],
    "tenfold": ["ngram_scale.py tenfold --rounds 1"],
    "filtering": ["filtering.py --copies 3 --rounds 2"],
    "bpe": ["bpe.py learn encode"],
    "vectors": ["vectors.py full skipgram", "vectors.py full cbow", "vectors.py speed"],
    "search": ["search_speed.py"],
    "search_quality": ["search_quality.py"],
    "apps": [
        "apps.py correct --lines 700",
        "apps.py domain --lines 800",
        "apps.py lone --lines 500",
        "apps.py rescore hf:distilbert/distilgpt2 --lines 500",
        "apps.py complete",
    ],
    "explain": ["explain.py"],
    "course": ["course.py"],
    "mutants": ["course_mutants.py 20"],
    "similarity": ["similarity.py"],
}
