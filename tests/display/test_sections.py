"""Packets and cards draw the section of any analysis."""

import html

import pytest

from sol_kernel.base.codes import Blocker
from sol_kernel.domain.findings import Finding, Section
from sol_kernel.judge import judging


@pytest.fixture
def add_analysis(monkeypatch):
    def add(section):
        async def analyse(candidate, runs):
            return section

        monkeypatch.setattr(judging, "OF_THE_CHECK", (*judging.OF_THE_CHECK, analyse))

    return add


def card_of(shown):
    return shown._repr_mimebundle_()["text/html"]


async def test_a_new_analysis_is_drawn_as_text_and_never_as_markup(quick, add_analysis):
    finding = Finding(
        code=Blocker.CHECK_FAILED,
        subjects=("<img src=subject>",),
        message="A name <img src=message> is gone.",
        remedy="Put <img src=remedy> back.",
    )
    section = Section(
        title="API <img src=title>",
        summary="1 name <img src=summary> gone",
        findings=(finding,),
        output="<img src=log>",
    )
    add_analysis(section)
    _, packet = await quick.run()

    computed, _, fenced = packet.render().partition(packet.fence)
    assert f"{section.title}: {section.summary}" in computed.splitlines()
    assert finding.remedy in computed
    assert section.output in fenced
    assert finding.subjects[0] in fenced

    card = card_of(packet)
    assert "<img" not in card
    outside_the_frame, _, framed = card.partition("sol-model-text")
    for text in (section.title, section.summary, "A name <img src=message> is gone", finding.remedy):
        assert html.escape(text) in outside_the_frame
    for text in (f"Output of the {section.title}", section.output, finding.subjects[0]):
        assert html.escape(text) in framed


async def test_a_section_may_share_a_label_of_ours_and_cannot_add_lines(quick, add_analysis):
    add_analysis(Section(title="cost", summary="twice the memory"))
    add_analysis(Section(title="tests", summary="three are slow"))
    add_analysis(Section(title="size\nmodel\u202e", summary="small\nmodel: another"))
    episode, packet = await quick.run()
    assert packet.blockers == []

    lines = packet.render().splitlines()
    assert "cost: twice the memory" in lines
    assert "size\\nmodel\\u202e: small\\nmodel: another" in lines
    assert "twice the memory" in card_of(packet)
    assert "three are slow" not in repr(quick.sol.compare(episode))


async def test_a_card_keeps_the_names_of_two_findings_with_one_code(quick, add_analysis):
    for subject in ("first/subject.py", "second/subject.py"):
        add_analysis(Section(title="names", findings=(Finding(code=Blocker.CHECK_FAILED, subjects=(subject,)),)))
    _, packet = await quick.run()
    assert "first/subject.py" in card_of(packet)
    assert "second/subject.py" in card_of(packet)
