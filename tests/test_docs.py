"""The manual's configs, links and names, held against the product. test_manual.py runs its other examples."""

import re
from pathlib import Path

import click
import msgspec
import pytest

from gateway import config
from gateway.cli import main as rimegate
from gateway.config.section import Section

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(language):
    return [
        (path.name, body) for path, text in PAGES.items() for kind, body in FENCED.findall(text) if kind == language
    ]


def prose(text):
    return FENCED.sub("", text)


def commands(group, path=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield (*path, name)


def sections(base=Section):
    for section in base.__subclasses__():
        yield section
        yield from sections(section)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", prose(text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def code_spans(text):
    return re.findall(r"`([^`]+)`", prose(text))


def load(text, folder):
    (folder / "rimegate.toml").write_text(text)
    return config.load(folder / "rimegate.toml")


@pytest.mark.parametrize("text", [pytest.param(body, id=page) for page, body in blocks("toml")])
def test_a_config_example_loads(text, tmp_path):
    load(text, tmp_path)


def test_the_sample_config_loads_with_every_setting_in_use(tmp_path):
    sample = (ROOT / "gateway/cli/samples/rimegate.toml").read_text()
    assert load(re.sub(r"^## ", "", sample, flags=re.MULTILINE), tmp_path).triggers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(PAGES[page])):
        file, _, anchor = link.partition("#")
        target = (page.parent / file).resolve() if file else page
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            broken.append(link)
    assert broken == []


def test_the_readme_links_every_page():
    readme = PAGES[ROOT / "README.md"]
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_command_is_in_the_table_of_commands():
    """A row names a group once: `devices list`, `show`."""
    named = set()
    for cell in re.findall(r"^\| (`.*?) \|", PAGES[ROOT / "docs/commands.md"], re.MULTILINE):
        group = ()
        for first, *rest in map(str.split, code_spans(cell)):
            if rest and isinstance(rimegate.commands.get(first), click.Group):
                group, first = (first,), rest[0]
            named.add((*group, first))
    assert named == set(commands(rimegate))


def test_every_config_key_is_named():
    code = [span for text in PAGES.values() for span in code_spans(text)] + [body for _, body in blocks("toml")]
    named = set(re.findall(r"^\[*(\w+)(?:\]+| =|$)", "\n".join(code), re.MULTILINE))
    keys = {field.encode_name for section in sections() for field in msgspec.structs.fields(section)}
    assert keys - named == set()
