"""The README's examples work, and the documentation's links lead somewhere."""

import re
import shlex

import pytest

from converter.cli.main import execute
from tests.support.models import ROOT, TESTDATA

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch):
    (tmp_path / "testdata").symlink_to(TESTDATA)
    monkeypatch.chdir(tmp_path)


def test_the_commands():
    lines = re.split(r"\n| && ", "".join(blocks("sh")))
    commands = [words for line in lines if (words := shlex.split(line, comments=True))]
    assert {words[0] for words in commands} == {"convert", "bin/convert", "bin/test"}
    for words in commands:
        assert words == ["bin/test"] or execute(words[1:]) == 0, words


def test_the_script(capsys):
    [script] = blocks("python")
    exec(script, {})
    assert "output_0" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", x.lower().replace(" ", "-")) for x in headings]
