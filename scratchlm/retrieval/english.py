"""The function words of English: the closed classes of its grammar."""

_NEGATIONS = """
    no not never neither nor none nothing without cannot
    isn't aren't wasn't weren't don't doesn't didn't hasn't haven't hadn't
    can't couldn't won't wouldn't shouldn't mustn't
"""
_CLASSES = {
    "articles and demonstratives": "a an the this that these those",
    "quantifiers": "all any both each either every few many more most much other some such",
    "personal pronouns": "i me you he him she her it we us they them",
    "possessives": "my your yours his hers its our ours their theirs",
    "reflexives": "myself yourself himself herself itself ourselves themselves",
    "indefinite pronouns": "anyone anything someone something",
    "question words": "who whom whose what which when where why how",
    "auxiliaries": "be am is are was were been being have has had having do does did",
    "modals": "can could may might must shall should will would",
    "clitics": "'s 'd 'm 're 've 'll",
    "prepositions": """
        about above across after against among at before below between by down during for from
        in into of off on onto out over through to under until up upon with within
    """,
    "conjunctions": "and or but so yet although as because if since than though whether while",
    "pro-adverbs": "here there then thus",
    "adverbs of degree and focus": "very too quite rather also just only",
}

NEGATIONS = frozenset(_NEGATIONS.split())
FUNCTION_WORDS = NEGATIONS.union(*map(str.split, _CLASSES.values()))
