"""Edits land on the right characters, and leave code that compiles."""

import sysconfig
from pathlib import Path

from support.readings import code_of
from support.seeded import seeds

from sol_kernel.judge.reading import detection, vacuity
from sol_kernel.judge.reading.fallbacks import fallbacks
from sol_kernel.judge.reading.suspects import rewritten
from sol_kernel.judge.reading.task import Task


@seeds
def test_edits_to_real_code_always_compile(rng):
    files = [path for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")) if path.stat().st_size < 30_000]
    for path in rng.sample(files, 5):
        codes = code_of(path.read_text(encoding="utf-8"))
        [code] = codes
        suspects = [fallback.suspect for fallback in fallbacks(codes, Task(""))]
        suspects += [detector.suspect for detector in detection.detectors(codes)]
        suspects += [vacuity.junked(code, node, vacuity.JUNK[0]) for node in vacuity.changed_code(code)]
        for text in rewritten(suspects).values():
            assert compile(text, path.name, "exec")


def test_edits_count_columns_in_bytes():
    text = "é = 1 if'ü'==x else 2\n"
    [code] = code_of(text)
    suspect = code.suspect(1, code.replacing(code.module.body[0].value.test, "False"))
    assert rewritten([suspect]) == {"a.py": "é = 1 if False else 2\n"}
