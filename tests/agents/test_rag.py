import shutil
import warnings
from pathlib import Path

import cloudpickle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import selfevolve as se
from selfevolve.agents.rag import RAG, Retriever
from selfevolve.data.documents import passages, read_documents
from selfevolve.models.embedder import LocalEmbedder
from tests.support.experiments import compare, write_csv
from tests.support.planted import wanted
from tests.support.server import field_of, tagged

HANDBOOK = Path(__file__).parents[2] / "experiments/rag/handbook"


@given(st.lists(st.integers(1, 30), min_size=1, max_size=20), st.integers(1, 40), st.sampled_from([0, 0.2, 0.5]))
def test_passages_hold_every_word_and_keep_to_their_size(lengths, size, overlap):
    text = " ".join(" ".join(f"w{n}x{i}" for i in range(length)) + "." for n, length in enumerate(lengths))
    cut = [passage.text.split() for passage in passages({"a": text}, size, overlap)]
    assert list(dict.fromkeys(word for words in cut for word in words)) == text.split()
    assert max(map(len, cut)) <= size and (overlap or sum(map(len, cut)) == sum(lengths))


def test_documents_are_read_and_those_that_cannot_be_are_named():
    Path("docs/.git").mkdir(parents=True)
    for name in ("a.md", "b.docx", ".git/c.txt"):
        Path("docs", name).write_text("Words.")
    figure = Figure()
    figure.text(0.1, 0.5, "Printed words")
    figure.savefig("docs/d.pdf")
    Path("docs/e.pdf").write_text("Not a PDF.")
    with pytest.warns(UserWarning, match="b.docx, e.pdf"):
        assert read_documents(Path("docs")) == {"a.md": "Words.", "d.pdf": "Printed words", "e.pdf": ""}


@pytest.mark.real_model
def test_dense_search_finds_a_paraphrase_and_its_index_is_made_once(monkeypatch, tmp_path):
    monkeypatch.setattr("selfevolve.agents.index.cache_folder", lambda name: tmp_path / name)
    batches, embed = [], LocalEmbedder.embed
    monkeypatch.setattr(LocalEmbedder, "embed", lambda self, texts: batches.append(len(texts)) or embed(self, texts))
    retriever, question = Retriever(HANDBOOK, chunk=12, k=1, method="dense"), "Are puppies allowed?"
    assert Retriever(HANDBOOK, chunk=12, method="bm25")(question).passages == []
    others = [retriever.deepcopy(), Retriever(HANDBOOK, chunk=12, k=1, rerank=True)]
    assert all("Dogs" in one(question).passages[0] for one in (retriever, *others))
    assert sum(size > 10 for size in batches) == 1
    assert others[0].corpus.index(12, 0.2) is retriever.corpus.index(12, 0.2)


def test_the_prompt_improves_under_spo_with_a_judge_and_no_answer_key(server):
    def script(exchange):
        if exchange.role == "judge":
            return tagged(
                reason="Checked.", score=5 if "answer: The handbook" in field_of("answer", exchange.last) else 1
            )
        if wanted(exchange) == ["answer"]:
            return tagged(answer="The handbook says so." if "Cite" in exchange.text else "Perhaps.")
        return tagged(new_instructions="Cite the context.")

    server.script = script
    write_csv("questions.csv", [{"question": f"Is the late fee {n} pounds?"} for n in range(50)])
    entry = {"name": "file", "path": "questions.csv", "documents": HANDBOOK, "retrieval": {"method": "bm25", "k": 1}}
    best = compare(server, ["spo"], {**entry, "signal": {"name": "rubric", "rubric": "It cites."}}, out="out").best()
    answered = se.load(f"out/{best.run.program}")(question="What is the fee for late tools?")
    assert (best.verdict, answered.sources, answered.answer) == ("improved", ["loans.md"], "The handbook says so.")


def test_loading_warns_when_the_documents_have_changed(server):
    Path("docs").mkdir()
    Path("docs/a.md").write_text("Items are red.")
    server.script = lambda _: tagged(answer="red")
    rows = [{"question": f"item {n}", "answer": "red"} for n in range(40)]
    compare(server, ["metaprompt"], se.Benchmark(RAG("docs", method="bm25"), rows), out="out")
    with warnings.catch_warnings(action="error"):
        se.load("out/programs/rag-metaprompt-0")
    Path("docs/a.md").write_text("Items are blue.")
    with pytest.warns(UserWarning, match="changed since it was scored"):
        se.load("out/programs/rag-metaprompt-0")


def test_a_folder_without_documents_is_refused():
    Path("docs").mkdir()
    with pytest.raises(se.InputError, match="no document with text"):
        RAG("docs")


def test_a_retriever_can_be_sent_to_another_process_without_its_folder():
    retriever = Retriever(shutil.copytree(HANDBOOK, "docs"), method="bm25")
    found, sent = retriever("dogs").passages, cloudpickle.dumps(retriever)
    shutil.rmtree("docs")
    assert cloudpickle.loads(sent)("dogs").passages == found != []
