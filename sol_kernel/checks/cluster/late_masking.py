"""Masks a node's results in the kernel, so that the node need know no secret."""

from __future__ import annotations

from msgspec.structs import replace

from sol_kernel.base.masking import Masker
from sol_kernel.checks import errands, reports, run_evidence
from sol_kernel.domain.jobs import Result


class Unmasked(Masker):
    """A node's masker. It leaves text whole for the kernel's, and sees that no cut leaves part of a secret."""

    def __init__(self) -> None:
        super().__init__(environ={})
        self._by_shape = Masker(environ={})

    def mask(self, text: str) -> str:
        return text

    def mask_part(self, text: str, start: int, end: int) -> str:
        if start == 0 and end == len(text):
            return text
        while 0 < start < end and not text[start - 1].isspace():
            start += 1
        while start < end < len(text) and not text[end - 1].isspace():
            end -= 1
        return self._by_shape.mask_part(text, start, end)  # a private key's first line may be cut off


def masked(result: Result, masker: Masker) -> Result:
    """The result as a run on this machine would have given it."""

    def item(text: str) -> str:
        may_be_cut = len(text) == errands.LONGEST_ITEM
        return masker.mask(text.rpartition(" ")[0] if may_be_cut else text)

    def reason(text: str) -> str:
        may_be_cut = len(text) == run_evidence.LONGEST_REASON
        return masker.mask(text.partition(" ")[2] if may_be_cut else text)

    return replace(
        result,
        output=masker.mask(result.output),
        tests=result.tests and reports.masked_ids(result.tests, masker.mask),
        timings={masker.mask(file): time for file, time in result.timings.items()},
        reasons=tuple(map(reason, result.reasons)),
        observed={item(topic): tuple(dict.fromkeys(map(item, items))) for topic, items in result.observed.items()},
    )
