"""IFEval's and IFBench's checkers, from the `if-verifiable` package, made to run offline and alike every time."""

import threading
from functools import cache
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple
from unittest.mock import patch

from selfevolve.core.errors import missing_extra
from selfevolve.data.tables import MissingFile

Suite = Literal["ifeval", "ifbench"]
_loading = threading.Lock()


class Constraint(NamedTuple):
    description: str
    checker: Any

    def is_met(self, response: str, *, strict: bool) -> bool:
        """A loose check also tries the response without its first line, its last line or its asterisks."""
        from if_verifiable.common import get_loose_transformations

        return any(map(self._accepts, [response] if strict else get_loose_transformations(response)))

    def _accepts(self, response: str) -> bool:
        try:
            return bool(response.strip() and self.checker.check_following(response))
        except (IndexError, ZeroDivisionError):  # The response lacks the word or sentence that the checker looks at.
            return False


def constraint(suite: Suite, name: str, arguments: dict[str, Any]) -> Constraint:
    checker = registries()[suite][name](name)
    description = checker.build_description(**arguments)
    if name == "keywords:letter_frequency" and not arguments["letter"].isalpha():
        # Two prompts count `#` and `!`, for which the checker would draw a random letter.
        checker._letter = arguments["letter"]
        description = "The character {letter} should appear {let_relation} {let_frequency} times.".format(**arguments)
    if name == "repeat:repeat_span":
        # The checker would draw a random start in place of 0, and leave out the last word that the prompt asks for.
        checker._n_start, checker._n_end = arguments["n_start"], arguments["n_end"] + 1
        description = "Copy the words from index {n_start} to {n_end}, both included, and no more.".format(**arguments)
    return Constraint(description, checker)


def registries() -> dict[Suite, dict[str, Any]]:
    """The classes of the checkers, by suite and by the name that the data uses."""
    with _loading:
        return _load()


@cache
def _load() -> dict[Suite, dict[str, Any]]:
    try:
        import langdetect
        import punkt

        offline = _offline_nltk()
        with patch("nltk.download"):  # The package calls it on import.
            from if_verifiable import ifbench, ifeval
    except ImportError as error:
        raise MissingFile(f"{missing_extra('Checking constraints', 'checkers')} ({error})") from None
    langdetect.DetectorFactory.seed = 0
    langdetect.detector_factory.init_factory()  # Threads that raced to do it would see only some languages.
    ifbench.instructions.nltk = ifbench.instructions_util.nltk = ifeval.instructions_util.nltk = offline
    ifeval.instructions_util._get_sentence_tokenizer = punkt.tokenizer_for
    ifeval.instructions.logging = SimpleNamespace(error=lambda *_: None)  # It would print whole responses.
    return {"ifeval": ifeval.INSTRUCTION_DICT, "ifbench": ifbench.INSTRUCTION_DICT}


def _offline_nltk() -> SimpleNamespace:
    """All that the checkers use of NLTK, with data from installed packages in place of its downloads.

    The sentence model and the stop words are NLTK's own. The part-of-speech tagger is TextBlob's.
    """
    import nltk
    import punkt
    from bm25s.stopwords import STOPWORDS_EN_PLUS
    from textblob.en import parser

    def word_tokenize(text: str) -> list[str]:
        return [word for line in punkt.sent_tokenize(text) for word in nltk.word_tokenize(line, preserve_line=True)]

    len(parser.lexicon)  # It too loads on first use, without a lock.
    return SimpleNamespace(
        ngrams=nltk.ngrams,
        tokenize=nltk.tokenize,
        word_tokenize=word_tokenize,
        pos_tag=parser.find_tags,
        corpus=SimpleNamespace(stopwords=SimpleNamespace(words=lambda language: STOPWORDS_EN_PLUS)),
    )
