import random
import re

import pytest
from graph_cases import compared, dot
from graph_pages import Page

# isort: split
from graphs import drawing
from graphs.label_text import lines_of
from graphs.report import render
from graphs.result import result_of


def page_for(before, after):
    comparison = compared(dot(before), dot(after), "names")
    return Page(render("case", comparison, result_of(comparison, None)))


def changes(page):
    return {link: text for link, text in page.links.items() if re.fullmatch(r"#p\d+c\d+", link)}


def test_each_change_links_to_its_shape_in_a_picture_that_fits_a_laptop():
    dice = random.Random(1)
    names = ["".join(dice.choices("abcdefgh", k=dice.randrange(8, 60))) for _ in range(300)]
    ends = {(dice.choice(names), names[int(dice.random() ** 3 * 300)]) for _ in range(900)}
    edges = [f"{a}->{b};" for a, b in sorted(ends)]
    dice.shuffle(edges)
    page = page_for(*(" ".join(names + part) for part in (edges[:-200], edges[100:])))
    assert len(set(changes(page).values())) == 300
    for link, text in changes(page).items():
        assert page.shapes[link] in (f"{text} (added)", f"{text} (removed)")
    assert all(width <= 1200 and height <= 620 for width, height in page.sizes)
    assert "viewbox" not in page.attributes  # Nothing is scaled down.


def test_neighbouring_changes_share_a_picture_and_the_largest_comes_first():
    chain = "->".join("abcdefghij")
    page = page_for(chain, f"{chain}; a [x=1]; h [x=2]; i [x=3]; j->k")
    assert re.findall(r"Group \d: \d", page.text) == ["Group 1: 4", "Group 2: 1"]
    assert changes(page)["#p1c0"] == "a: x was unset, is 1"


def test_a_vast_group_leaves_room_for_others_and_the_page_says_what_it_lacks(monkeypatch):
    monkeypatch.setattr(drawing, "MOST_PARTS", 2)
    leaves = " ".join(f"leaf{n}" for n in range(100))
    page = page_for(f"hub; lone; {leaves}", f"hub->{{{leaves}}}; lone [x=1]")
    assert "lone: x was unset, is 1" in changes(page).values()
    assert "16 of 101 changes are shown" in page.text and "85 more are in the JSON" in page.text


def test_of_a_class_only_the_lines_that_differ_are_told():
    text = 'node [shape=record]; A [label=<{A|x : int<br ALIGN="LEFT"/>|%s<br/>}>]; A->B->C'
    page = page_for(text % "f()", text % "g()")
    assert list(changes(page).values()) == ["A: label was f(), is g()"]
    assert "<br" not in page.text
    page = page_for(text % "f()", text % "g()<br/>h()")
    assert list(changes(page).values()) == ["A: - f(); + g(); + h()"]


def test_a_move_to_another_cluster_is_told():
    text = "subgraph cluster_public {web %s} subgraph cluster_private {api %s} web->api->db"
    page = page_for(text % ("", "db"), text % ("db", ""))
    assert list(changes(page).values()) == ["db: cluster was cluster_private, is cluster_public"]


def test_labels_stay_text():
    label = "</text></svg><script>alert(1)</script>"
    page = page_for("a->b", f'a->b [label="{label}"]; b [label="{label}"]')
    assert "script" not in page.tags
    assert f"a → b: label was unset, is {label}" in changes(page).values()


@pytest.mark.parametrize(
    ("label", "record", "lines"),
    [
        (r"main\n12%\l", False, ["main", "12%"]),
        ("a|b {c} list<int>", False, ["a|b {c} list<int>"]),
        (r"<f0> left|{<f1> a \| b|list\<int\>}", True, ["left", "a | b", "list<int>"]),
        ("a &amp; b<BR/><I>c</I>", False, ["a & b", "c"]),
        ("<table><tr><td>a</td><td>b</td></tr><tr><td>c</td></tr></table>", False, ["a b", "c"]),
    ],
)
def test_the_text_of_a_label(label, record, lines):
    assert lines_of(label, record) == lines
