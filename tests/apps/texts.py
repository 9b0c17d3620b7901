import random

SENTENCES = [
    "The company said that the stock market fell.",
    "The stock market rose, he said.",
    "The stock market is in New York.",
    "The stock price rose 12 points.",
    "The company sold their shares in March.",
    "The company's profits fell.",
    "He said that there is an increase in profits.",
    "There is a letter from the government.",
    "They sold their house, and they bought an office.",
    "She signed the form.",
    "We receive a report every week.",
    "It is hard to recognize speech.",
]
TEXT = "".join(f"{line}\n" for line in random.Random(0).sample(SENTENCES * 30, 360))
