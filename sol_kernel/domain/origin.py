"""The kinds of episode."""

from __future__ import annotations

from sol_kernel.base.codes import Word


class Origin(Word):
    """Where an episode's work comes from. Only a delegated one says anything of how well a model does tasks."""

    DELEGATED = "delegated"
    JUDGED = "judged"  # a ref, a patch or the working files: no worker ran
    DRAFT = "draft"  # a model wrote tests for a task, and nothing that can ship
    QUESTION = "question"  # a model answered a question about the project, read-only

    @property
    def makes_a_change(self) -> bool:
        """If not, the episode has no grade and closes itself, and nothing ships, corrects or builds on it."""
        return self not in (Origin.DRAFT, Origin.QUESTION)
