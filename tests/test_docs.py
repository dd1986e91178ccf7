import re
from pathlib import Path

import pytest
import yaml

import selfevolve as se
from tests.support.experiments import compare

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL).group(1)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], target


def test_the_version_is_the_same_everywhere():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == se.__version__
    assert f"## {se.__version__} " in (ROOT / "CHANGELOG.md").read_text()


def test_the_documented_optimizer_works_from_a_config(server):
    Path("my_module.py").write_text(first_block("writing-an-optimizer.md", "python"))
    assert compare(server, [{"name": "my_module:Climb", "block": 15}]).best().verdict == "improved"
    se.check_optimizer("my_module:Climb")


def test_the_documented_config_plans(cli):
    Path("config.yaml").write_text(first_block("configs.md", "yaml"))
    assert cli("run", "config.yaml", "--dry-run")[0] == 0
